// The enlarged pictures zoom and move together. Places are shares of a picture's width and height.
const zoom = (() => {
  const MOST = 32, STEP = 0.15;
  const dialog = document.querySelector("dialog");
  let scale = 1, left = 0, top = 0, grabbed = null;

  function draw() {
    [left, top] = [left, top].map((edge) => Math.min(Math.max(edge, 0), 1 - 1 / scale));
    for (const svg of dialog.querySelectorAll("svg")) {
      const { width, height } = svg.dataset;
      svg.setAttribute("viewBox", [left * width, top * height, width / scale, height / scale].join(" "));
    }
  }

  // The place x, y stays where it is. A factor of 0 shows the whole picture.
  function zoom(factor, [x, y] = [left + 0.5 / scale, top + 0.5 / scale]) {
    const before = scale;
    scale = Math.min(Math.max(scale * factor, 1), MOST);
    [left, top] = [x - ((x - left) * before) / scale, y - ((y - top) * before) / scale];
    draw();
  }

  function move(x, y) {
    [left, top] = [left + x, top + y];
    draw();
  }

  function place(event, svg) {
    const point = new DOMPoint(event.clientX, event.clientY).matrixTransform(svg.getScreenCTM().inverse());
    return [point.x / svg.dataset.width, point.y / svg.dataset.height];
  }

  dialog.addEventListener("click", ({ target }) => target.dataset.zoom && zoom(target.dataset.zoom));
  dialog.addEventListener("wheel", (event) => {
    const svg = event.target.closest("svg");
    if (!svg) return;
    event.preventDefault();
    zoom(2 ** (-event.deltaY / 240), place(event, svg));
  }, { passive: false });
  dialog.addEventListener("pointerdown", (event) => {
    const svg = event.target.closest("svg");
    grabbed = svg && { svg, at: place(event, svg) };
  });
  dialog.addEventListener("pointermove", (event) => {
    if (!grabbed || !event.buttons) return;
    const [x, y] = place(event, grabbed.svg);
    move(grabbed.at[0] - x, grabbed.at[1] - y);
  });
  dialog.addEventListener("keydown", (event) => {
    const factor = { "+": 2, "=": 2, "-": 0.5 }[event.key];
    const arrow = { ArrowLeft: [-1, 0], ArrowRight: [1, 0], ArrowUp: [0, -1], ArrowDown: [0, 1] }[event.key];
    if (event.ctrlKey || event.metaKey || event.altKey) return;
    if (factor) zoom(factor);
    if (arrow && scale > 1) {  // Unzoomed, the arrows scroll the text.
      event.preventDefault();
      move(...arrow.map((sign) => (sign * STEP) / scale));
    }
  });
  return zoom;
})();
