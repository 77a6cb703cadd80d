# %% after: results[bits, group] = megabytes, divergence
assert results[8, 32][1] < 0.002 and 0.27 < results[4, 32][1] < 0.31
assert results[4, "tensor"][1] > results[2, 32][1] > 5

# %% after: results[bits, group] = megabytes, divergence
by_bits = [results[bits, 32][1] for bits in (5, 4, 3, 2)]
assert all(2.8 < by_bits[at + 1] / by_bits[at] < 6.2 for at in range(3))
assert (rows[0][-1], rows[1][-1], rows[4][-2]) == (19, 37, 48)
seventh = (each[6].argmax().item() for each in (exact, versions["4 bits, groups of 32"]))
assert [tokenizer.decode([id]) for id in seventh] == [" approach", " type"]

# %% after: plot_matrix(weight)
assert round(float(largest / spread)) == 23

# %% after: def error(approximate
assert error(rounded(weight, 4, 32), weight) < 0.09
assert (rounded(weight, 4, "tensor") == 0).float().mean() > 0.8

# %% after: capital of Australia
assert "Canberra" in rows[0][1] and "Sydney" in rows[1][1]

# %% after: plot_activations(importance, hidden)
assert importance.argmax() == 703 and 76 < importance.max() / importance.median() < 78
elsewhere = hidden.square().mean(dim=0).topk(10).indices
assert torch.isin(importance.topk(10).indices, elsewhere).sum() >= 7

# %% after: plot_row_errors(errors, start)
ratios = errors["by importance"].norm(dim=1) / errors["all alike"].norm(dim=1)
assert ratios[703 - start] < 0.4 and 1 < ratios.median() < 1.5

# %% after: measure("lib's int4"
nearest, unweighted, weighted, libs = divergences.values()
assert unweighted > 0.7 * nearest and max(weighted, libs) < 0.5 * nearest
of_weights, of_product = ([float(row[at][:-1]) for row in rows] for at in (1, 2))
assert of_weights[1] < of_weights[2] < of_weights[0] and of_product[2] < min(of_product[:2])

# %% after: def quantize_activations
per_tensor, per_token, per_group = (float(row[1][:-1]) for row in rows)
assert per_tensor > max(of_product) and per_tensor > per_token > 2 * per_group

# %% after: from_lib = hidden @ in_int8
assert error(hidden @ rounded(weight, 8, 32), from_lib) > 0.003

# %% after: Blocks("Q4_K"
assert error(from_file, weight[:256, 0]) < 0.1
assert (whole_scales[0], whole_scales[4], whole[0, 0], whole[1, 0]) == (62, 61, 7, 7)
