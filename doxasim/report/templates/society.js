// Draws each society of the page. Names reach the page only through textContent, so they stay text.
"use strict";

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
  draw();
}
