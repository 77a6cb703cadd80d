# %% after: our_tpot =
assert our_ids == reply.token_ids

# %% after: def for_lib(
# The steps agree with each other. This ties them to the product that they stand for.
unrounded = batch @ weights[0]
assert np.linalg.norm(answers[-1] - unrounded) < 0.12 * np.linalg.norm(unrounded)

# %% after: print(inner_loop())
assert all(word in inner_loop() for word in ("read_ahead(", "unpack(", "dot(", "offset"))

# %% after: def my_feed_forward(
assert all(text.startswith("Quantum computing is") for text in replies.values())

# %% after: record = llama_cpp_record()
wide, narrow = record["milliseconds"]["exact"], record["milliseconds"]["int4"]
assert all(wide[engine] / 4 < narrow[engine] < wide[engine] for engine in ("lib", "llama.cpp"))
