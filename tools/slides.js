// Splits and merges slides to suit this machine's fonts, then starts reveal.js.

const MIN_ZOOM = 0.85;
const SPARSE_FRACTION = 0.45;

const getBox = (slide) => slide.querySelector("main");
const overflows = (box) => box.scrollHeight > box.clientHeight;
const getVisibleBlocks = (box) => [...box.children].filter((block) => block.tagName !== "ASIDE");

// A question keeps the paragraph that sets it up, and so does an equation, a list, a table or a
// listing. A claim keeps the result that it is about.
const needsLeadIn = (block) =>
  block.matches(`:is(p, .math) + .predict, p + :is(.math, ul, ol, table), .lead-in + .code,
    .output + .claim`);

// A paragraph that is shown only if it shares a slide with the listing that it introduces.
const isLeadIn = (block) => block.classList.contains("lead-in");

// A cell's code and results are split only if they would not fit on a slide of their own.
const isContinuation = (block) => block.classList.contains("continued");
const staysWithCell = (block, box) =>
  isContinuation(block) && !getVisibleBlocks(box).slice(1).every(isContinuation);

// A wide output, table or equation is scaled down. It wraps if scaling would make it too small.
function scaleToWidth(block) {
  if (block.scrollWidth * MIN_ZOOM > block.clientWidth) block.classList.add("wrapped");
  if (block.scrollWidth > block.clientWidth) {
    block.style.zoom = (0.98 * block.clientWidth) / block.scrollWidth;
  }
}

// Removes trailing lines, items, rows or sentences until the block fits, and returns them as new blocks.
function splitBlock(block, box) {
  const getItemParent = (node) =>
    node.matches("pre, ul, ol, .caption")
      ? node
      : (node.querySelector("tbody") ?? node.querySelector("pre"));
  const remainder = block.cloneNode(true);
  const [kept, moved] = [getItemParent(block), getItemParent(remainder)];
  if (!kept?.children.length) return [];
  moved.replaceChildren();
  while (overflows(box) && kept.children.length > 1) moved.prepend(kept.lastElementChild);
  // Two halves read better than a full slide followed by a single line.
  while (moved.hasChildNodes() && moved.children.length < kept.children.length - 1) {
    moved.prepend(kept.lastElementChild);
  }
  if (block.matches("ol")) remainder.start += kept.children.length;
  return moved.hasChildNodes() ? [remainder] : [];
}

// Inserts a slide with the same heading after `slide`, and returns it.
function continueSlide(slide, blocks) {
  const next = slide.cloneNode(false);
  next.className = slide.matches(".figure") ? "figure repeated" : "mergeable";
  next.append(slide.querySelector("h2")?.cloneNode(true) ?? "", document.createElement("main"));
  getBox(next).append(...blocks);
  slide.after(next);
  return next;
}

// Text that does not fit under a figure continues under a copy of it.
function splitFigure(slide) {
  const box = getBox(slide);
  const image = box.querySelector("img");
  const getReading = () => [...box.querySelectorAll("img ~ :not(aside)")];
  const remainder = [];
  while (overflows(box) && getReading().length > 1) {
    remainder.unshift(box.removeChild(getReading().at(-1)));
  }
  if (overflows(box) && getReading().length) remainder.unshift(...splitBlock(getReading()[0], box));
  if (!remainder.length) return;
  slide.classList.add("repeated");
  const copy = image.cloneNode();
  if (!slide.matches(".introduced")) copy.style.maxHeight = `${image.clientHeight}px`;
  const notes = [...box.querySelectorAll("aside")].map((aside) => aside.cloneNode(true));
  continueSlide(slide, [copy, ...remainder, ...notes]);
}

function splitText(slide) {
  const box = getBox(slide);
  const remainder = [];
  let keepWithNext = false;
  while ((keepWithNext || overflows(box)) && getVisibleBlocks(box).length > 1) {
    const last = box.lastElementChild;
    const leadIn = needsLeadIn(last);
    if (leadIn && getVisibleBlocks(box).length === 2 && last.matches("ul, ol, table")) break;
    keepWithNext = leadIn || staysWithCell(last, box) || (keepWithNext && last.tagName === "ASIDE");
    remainder.unshift(box.removeChild(last));
  }
  if (overflows(box)) remainder.unshift(...splitBlock(getVisibleBlocks(box).at(-1), box));
  if (remainder.length) continueSlide(slide, remainder);
}

// Moves the content of `slide` to the end of the previous slide if it fits.
function mergeWithPrevious(slide) {
  const previous = slide.previousElementSibling;
  const box = getBox(previous);
  const visibleBlocks = getVisibleBlocks(getBox(slide));
  if (previous.matches(".title, .figure") || isLeadIn(visibleBlocks.at(-1))) return;
  // Only source code may follow a question, because results and prose would answer it.
  const isSource = (block) => block.matches(".code");
  if (box.querySelector(".predict") && !visibleBlocks.every(isSource)) return;
  const blocks = [...getBox(slide).cloneNode(true).children];
  const heading = slide.querySelector("h2");
  if (!heading.isEqualNode(previous.querySelector("h2"))) blocks.unshift(heading.cloneNode(true));
  box.append(...blocks);
  (overflows(box) ? blocks : [slide]).forEach((element) => element.remove());
}

// A paragraph that introduces a figure or a listing does not get a slide of its own: it goes above
// the figure, or into the listing's notes.
function absorbLeadIn(slide) {
  const previous = slide.previousElementSibling;
  const [paragraph, ...others] = previous ? getVisibleBlocks(getBox(previous)) : [];
  if (!paragraph?.matches("p:not(.predict)") || others.length) return;
  const box = getBox(slide);
  if (isLeadIn(paragraph)) {
    const note = document.createElement("aside");
    paragraph.replaceWith(note);
    note.append(paragraph);
  } else if (slide.matches(".figure")) {
    const imageHeight = parseFloat(box.querySelector("img").style.minHeight);
    const captionHeight = box.querySelector("img + :not(aside)")?.offsetHeight ?? 0;
    const height = paragraph.offsetHeight + imageHeight + captionHeight;
    if (height > getBox(previous).clientHeight) return;
    slide.classList.add("introduced");
  } else return;
  box.prepend(...getBox(previous).children);
  previous.remove();
}

// A slide that holds only a few lines is centred, and its prose is enlarged.
function markIfSparse(slide) {
  const box = getBox(slide);
  const blocks = getVisibleBlocks(box);
  if (slide.matches(".title") || box.querySelector("img, h2")) return;
  const height = blocks.reduce((total, block) => total + block.offsetHeight, 0);
  slide.classList.toggle("sparse", height < SPARSE_FRACTION * box.clientHeight);
  if (overflows(box) || box.scrollWidth > box.clientWidth) slide.classList.remove("sparse");
}

document.body.classList.add("measuring");
for (const line of document.querySelectorAll(".code div")) {
  line.style.setProperty("--indent", `${Math.max(0, line.textContent.search(/\S/))}ch`);
}
document.querySelectorAll("main > *").forEach(scaleToWidth);
for (let slide = document.querySelector("section"), next; slide; slide = next) {
  absorbLeadIn(slide);
  (slide.matches(".figure") ? splitFigure : splitText)(slide);
  next = slide.nextElementSibling;
  if (slide.matches(".mergeable")) mergeWithPrevious(slide);
}
document.querySelectorAll("section").forEach(markIfSparse);
document.body.classList.remove("measuring");
document.querySelectorAll("aside").forEach((aside) => aside.classList.add("notes"));

Reveal.initialize({
  width: 1280,
  height: 720,
  margin: 0,
  center: false,
  display: "flex",
  transition: "none",
  controls: false,
  hash: true,
  slideNumber: "c/t",
  pdfMaxPagesPerSlide: 1,
  plugins: [RevealNotes],
});
