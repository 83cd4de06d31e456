// Gradio runs this once, with `element` bound to the component. Names and captions only ever become text nodes.
const SHADE = 215; // the opacity, out of 255, of a region with no attention
const input = element.querySelector("input");
const results = element.querySelector(".results");

function add(parent, tag, className = "", textContent = "") {
  return parent.appendChild(Object.assign(document.createElement(tag), { className, textContent }));
}

function shade(canvas, weights) {
  const side = Math.round(Math.sqrt(weights.length));
  const overlay = new ImageData(side, side);
  const peak = Math.max(...weights);
  weights.forEach((weight, region) => (overlay.data[4 * region + 3] = SHADE * (1 - weight / peak)));
  canvas.width = canvas.height = side;
  canvas.getContext("2d").putImageData(overlay, 0, 0);
}

function addCaption(parent, className, caption, canvas) {
  const line = add(parent, "p", className, caption.attention ? "" : caption.generated_text);
  caption.attention?.forEach((weights, index) => {
    const word = add(line, "span", "word", caption.generated_text.split(" ")[index]);
    line.append(" ");
    word.tabIndex = 0;
    word.onmouseenter = word.onfocus = () => shade(canvas, weights);
    word.onmouseleave = word.onblur = () => (canvas.width = 0);
  });
}

async function explain(file, parameters) {
  const response = await fetch(`explain?details=true&${parameters}`, { method: "POST", body: file });
  const reply = await response.json();
  if (!response.ok) throw new Error(reply.error);
  return reply;
}

async function show(file, article) {
  const text = add(article, "div", "text");
  add(text, "p", "name", file.name);
  const status = add(text, "p", "hint", "Captioning…");
  const count = Number(document.querySelector("#alternatives input").value);
  try {
    // The first caption is by the model's own settings, as everywhere else; a wider search finds the rest.
    const [own, wide] = await Promise.all([
      explain(file, "num_return_sequences=1"),
      count > 0 && explain(file, `num_beams=${count + 1}&num_return_sequences=${count + 1}`),
    ]);
    const [caption] = own.captions;
    const others = wide ? wide.captions.filter((other) => other.generated_text !== caption.generated_text) : [];
    status.remove();
    const picture = add(article, "div", "picture");
    Object.assign(add(picture, "img"), { src: own.picture, alt: caption.generated_text });
    const canvas = add(picture, "canvas");
    addCaption(text, "caption", caption, canvas);
    const hint = caption.attention ? "Point at a word to see where the model looked." : "This model has no attention.";
    add(text, "p", "hint", hint);
    if (others.length) add(text, "h3", "", "Alternatives");
    for (const other of others.slice(0, count)) addCaption(text, "alternative", other, canvas);
  } catch (error) {
    Object.assign(status, { className: "error", textContent: error.message });
  }
}

async function showAll(files) {
  const group = document.createElement("div");
  results.prepend(group);
  // One at a time, so that a large drop cannot fill the server's queue.
  for (const file of [...files]) await show(file, add(group, "article"));
}

input.onchange = () => {
  showAll(input.files);
  input.value = "";
};
// Anywhere on the page: a near miss would otherwise leave it to open the file.
window.addEventListener("dragover", (event) => event.preventDefault());
window.addEventListener("drop", (event) => {
  event.preventDefault();
  showAll(event.dataTransfer.files);
});
