// Draws societies, saves plots and copies text. Names reach the page only through textContent, so they stay text.
"use strict";

for (const button of document.querySelectorAll(".copy")) {
  button.addEventListener("click", () => {
    getSelection().selectAllChildren(button.previousElementSibling);
    button.textContent = document.execCommand("copy") ? "Copied" : "Selected";
  });
}

// A phone shrinks a wide plot to fit. A tap shows it at a size at which it can be read.
for (const frame of document.querySelectorAll("figure .scroll")) {
  frame.addEventListener("click", () => frame.classList.toggle("enlarged"));
}

function svgElement(name, attributes, text = "") {
  const element = document.createElementNS("http://www.w3.org/2000/svg", name);
  Object.entries(attributes).forEach(([key, value]) => element.setAttribute(key, value));
  element.textContent = text;
  return element;
}

// Returns one SVG with a plot's title, picture, key and caption.
function wholePlot(figure) {
  const [image, canvas] = ["img", "canvas"].map(name => figure.querySelector(name));
  const width = 800, height = image ? width * image.naturalHeight / image.naturalWidth : width;
  const svg = svgElement("svg", {"font-family": "sans-serif", "font-size": 14, style: "background: #fff"});
  let y = 4;
  function write(text, attributes) {
    for (const line of text.match(/\S.{0,94}(?=\s|$)|\S+/g) ?? []) {
      svg.append(svgElement("text", {x: 8, y: y += 20, ...attributes}, line));
    }
  }
  write(figure.querySelector("h3").textContent, {"font-weight": "bold"});
  svg.append(svgElement("image", {href: image ? image.currentSrc : canvas.toDataURL(), y: y + 8, width, height}));
  y += height + 8;
  for (const entry of figure.querySelectorAll(".key li")) {
    svg.append(svgElement("circle", {cx: 14, cy: y + 15, r: 6, fill: entry.firstChild.style.background}));
    write(entry.textContent, {x: 26});
  }
  figure.querySelectorAll("output, figcaption").forEach(part => write(part.textContent, {}));
  svg.setAttribute("viewBox", `0 0 ${width} ${y + 12}`);
  return new XMLSerializer().serializeToString(svg);
}

for (const link of document.querySelectorAll(".save")) {
  link.addEventListener("click", () => {
    link.href = `data:image/svg+xml,${encodeURIComponent(wholePlot(link.closest("figure")))}`;
  });
}

for (const view of document.querySelectorAll(".society")) {
  const society = JSON.parse(view.dataset.society);
  const [canvas, slider, output, picked] = ["canvas", "input", "output", ".picked"].map(s => view.querySelector(s));
  const pen = canvas.getContext("2d");
  const frames = society.frames.map(atob);
  const opinionOf = agent => frames[slider.value].charCodeAt(agent);
  let chosen = null;

  for (const opinion of society.keyed) {
    const entry = document.createElement("li");
    const dot = document.createElement("span");
    dot.style.background = society.colours[opinion];
    entry.append(dot, document.createTextNode(society.opinions[opinion]));
    view.querySelector(".key").append(entry);
  }

  function draw() {
    const sweep = society.sweeps[slider.value];
    canvas.width = canvas.height = canvas.clientWidth * devicePixelRatio;
    const unit = canvas.width / society.extent;
    pen.scale(unit, unit);
    pen.strokeStyle = `rgba(90, 100, 110, ${society.opacity})`;
    pen.lineWidth = 0.7 * devicePixelRatio / unit;
    for (const [source, target, first, last] of society.edges) {
      if (first <= sweep && sweep <= last) {
        pen.beginPath();
        pen.moveTo(...society.places[source]);
        pen.lineTo(...society.places[target]);
        pen.stroke();
      }
    }
    society.places.forEach((place, agent) => {
      pen.beginPath();
      pen.arc(...place, society.radii[agent] * (agent === chosen ? 1.6 : 1), 0, 2 * Math.PI);
      pen.fillStyle = society.colours[opinionOf(agent)];
      pen.strokeStyle = agent === chosen ? "#000" : "rgba(0, 0, 0, 0.35)";
      pen.fill();
      pen.stroke();
    });
    output.textContent = `Sweep ${sweep}`;
    slider.setAttribute("aria-valuetext", output.textContent);
    if (chosen !== null) {
      picked.textContent = `${society.names[chosen]}: ${society.opinions[opinionOf(chosen)]}`;
    }
  }

  function pick(event) {
    const [x, y] = [event.offsetX, event.offsetY].map(offset => offset * society.extent / canvas.clientWidth);
    const distances = society.places.map(place => Math.hypot(place[0] - x, place[1] - y));
    const nearest = distances.indexOf(Math.min(...distances));
    if (nearest !== chosen) {
      chosen = nearest;
      draw();
    }
  }

  slider.max = frames.length - 1;
  slider.value = 0;
  slider.addEventListener("input", draw);
  canvas.addEventListener("pointermove", pick);
  canvas.addEventListener("pointerdown", pick);
  addEventListener("resize", draw);
  // After Back, a browser may put the slider where it was without telling it.
  addEventListener("pageshow", draw);
  draw();
}
