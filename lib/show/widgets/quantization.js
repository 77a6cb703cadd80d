// The two explorers of chapter 21: rounding some real weights, and what rounding does to a reply.

// The nearest number that has 8 significant bits. A tie goes to the even one, as in PyTorch.
function toBfloat16(value) {
  const floats = Float32Array.of(value), bits = new Uint32Array(floats.buffer);
  bits[0] = (bits[0] + 0x7fff + ((bits[0] >>> 16) & 1)) & 0xffff0000;
  return floats[0];
}

const roundToEven = (x) => Math.abs(x % 1) === 0.5 ? 2 * Math.round(x / 2) : Math.round(x);
const furthest = (weights) => weights.reduce((a, b) => Math.abs(b) > Math.abs(a) || b === -Math.abs(a) ? b : a);

function quantize(weights, bits) {
  const lowest = -(2 ** (bits - 1)), scale = toBfloat16(furthest(weights) / lowest);
  const whole = (weight) => Math.max(lowest, Math.min(-lowest - 1, roundToEven(weight / (scale || 1))));
  return { lowest, scale, rounded: weights.map((weight) => whole(weight) * scale) };
}

function rounding({ model, el, data, ui }) {
  const { h } = ui, count = data.weights.length, peak = furthest(data.weights);
  const STEP = 5, WIDTH = STEP * count, HEIGHT = 300, AXIS = 56;
  const chart = h("div"), summary = h("p", { class: "summary", "aria-live": "polite" });
  const x = (index) => STEP * (index + 0.5);

  function drawGroup({ lowest, scale, rounded, weights, start }, y) {
    const [left, right] = [STEP * start, STEP * (start + weights.length)];
    const levels = Array.from({ length: -2 * lowest }, (_, index) => y((lowest + index) * scale));
    const apart = Math.abs(levels[1] - levels[0]);  // Crowded levels are fainter, or they hide the weights.
    return [
      h("path", { class: "levels", "stroke-width": Math.min(1, apart / 4),
        d: levels.map((height) => `M${left} ${height}H${right}`).join("") }),
      start > 0 && h("path", { class: "border", d: `M${left} 0V${HEIGHT}` }),
      weights.map((weight, index) => [
        h("path", { class: "weight", d: `M${x(start + index)} ${y(0)}V${y(weight)}` }),
        h("circle", { cx: x(start + index), cy: y(rounded[index]), r: 2.2 })]),
    ];
  }

  el.append(
    h("div", { class: "controls" },
      ui.slider({ label: "Bits", key: "bits", min: 2, max: 8 }),
      ui.slider({ label: "Weights in a group", key: "group", values: [4, 8, 16, 32, 64, 128] }),
      ui.slider({ label: "The outlier", key: "stretch", values: [0, 1, 2, 4, 8],
        format: (times) => times === 1 ? "as it is" : `× ${times}` })),
    chart,
    h("p", { class: "note" }, `From left to right, rows ${data.first} to ${data.first + count - 1} of column `
      + `${data.column}. A blue bar is a weight, `
      + "the grey lines are its group's levels, and the orange dot is the level that it is rounded to."),
    summary);

  ui.watch(["bits", "group", "stretch"], () => {
    const bits = model.get("bits"), size = model.get("group"), groups = [];
    const all = Array.from(data.weights, (weight) => weight === peak ? weight * model.get("stretch") : weight);
    for (let start = 0; start < count; start += size) {
      const weights = all.slice(start, start + size);
      groups.push({ start, weights, ...quantize(weights, bits) });
    }
    const rounded = groups.flatMap((group) => group.rounded);
    const error = Math.hypot(...all.map((weight, index) => weight - rounded[index])) / Math.sqrt(count);
    const lost = all.filter((weight, index) => weight !== 0 && rounded[index] === 0).length;
    const [bottom, top] = [Math.min(0, ...all, ...rounded), Math.max(0, ...all, ...rounded)];
    const y = (value) => 12 + (HEIGHT - 24) * (top - value) / (top - bottom || 1);
    const ticks = [0, ...[bottom, top].filter((value) => Math.abs(y(value) - y(0)) > 18)];
    chart.replaceChildren(h("svg", { viewBox: `${-AXIS} 0 ${AXIS + WIDTH} ${HEIGHT}`, width: "100%", role: "img",
      "aria-label": `${count} weights, rounded to ${bits} bits in groups of ${size}` },
    ticks.map((value) => h("text", { class: "tick", x: -6, y: y(value) }, value ? value.toFixed(2) : "0")),
    groups.map((group) => drawGroup(group, y))));
    summary.replaceChildren("With the scales, a weight takes ", h("b", {}, bits + 16 / size),
      " bits. The typical error is ", h("b", {}, error.toFixed(4)), ", and ", h("b", {}, lost),
      ` of the ${count} weights are rounded to zero.`);
  });
}

function reply({ model, el, data, ui }) {
  const { h } = ui, chart = h("div"), summary = h("p", { class: "summary", "aria-live": "polite" });
  const buttons = data.tokens.map((text, index) =>
    h("button", { type: "button", class: "pick", onclick: () => ui.set("position", index) }, ui.token(text)));

  el.append(
    h("div", { class: "controls" }, ui.select({ label: "Weights", key: "version",
      options: data.versions.map(({ name }, index) => [index, name]) })),
    h("div", { class: "tokens" }, buttons),
    h("p", { class: "note" }, "This is the published model's reply. A token is underlined in orange where "
      + "the quantized model would choose another. Select a token to compare the two: the bars are the "
      + "quantized model's probabilities, and the dashed outlines are the published model's."),
    summary, chart);

  ui.watch(["version", "position"], () => {
    const { steps } = data.versions[model.get("version")], position = model.get("position");
    buttons.forEach((button, index) => {
      button.classList.toggle("changed", steps[index].changed);
      button.setAttribute("aria-current", index === position);
      button.setAttribute("aria-label",
        `Token ${index + 1}, ${ui.visible(data.tokens[index])}${steps[index].changed ? ", changed" : ""}`);
    });
    const { changed, choice, divergence, candidates } = steps[position];
    summary.replaceChildren(`At token ${position + 1} the quantized model ${changed ? "prefers" : "also chooses"} `,
      ui.token(choice), ". The KL divergence here is ", h("b", {}, divergence.toFixed(4)), " nats.");
    chart.replaceChildren(ui.bars(candidates.map(([text, before, after]) => ({ label: ui.token(text),
      value: after, ghost: before, text: `${before.toFixed(2)} → ${after.toFixed(2)}` }))));
  });
}

export default { render: (context) => ({ rounding, reply })[context.data.view](context) };
