// What only the browser can do: notice that the loop is lost, send a stop at the first touch, and follow a finger.
const forestep = (() => {
  const PICTURE_MS = 100;
  const ASK_AGAIN_MS = 500; // a question or its answer is lost when the connection breaks
  const REACH_PX = 28; // how near to a point a finger must be
  const DRAG_PX = 4; // a touch that moves less only selects the point
  const DRAG_MS = 50;
  const HARDWARE = "The device may still be pushing. If in doubt, use its own stop.";
  const WORDS = {
    connecting: ["Connecting", "The page has not heard from the loop yet."],
    lost: ["No connection", `The page has lost the loop, and its stop may not work. ${HARDWARE}`],
    ended: ["Ended", "The loop has ended, or has closed this page. The next run prints a new link."],
  };
  let liveUntilMs = 0;
  let askedMs = -Infinity;
  let answered = false;
  let trouble = "connecting";
  let editor = null;
  let drag = null;

  function check() {
    const live = performance.now() < liveUntilMs;
    document.documentElement.classList.toggle("is-live", live);
    for (const part of document.querySelectorAll(".live")) part.inert = !live;
    const box = document.querySelector(".lost-state");
    if (box && box.dataset.trouble !== trouble) {
      box.dataset.trouble = trouble;
      const line = (textContent, index) =>
        Object.assign(document.createElement("div"), { textContent, className: index ? "why" : "headline" });
      box.replaceChildren(...WORDS[trouble].map(line));
    }
    if (window.socket?.connected && performance.now() - askedMs >= (answered ? PICTURE_MS : ASK_AGAIN_MS)) {
      [askedMs, answered] = [performance.now(), false];
      emitEvent("ask", askedMs);
    }
  }

  function series(lines) {
    return lines.map(({ x, y, ...line }, index) => ({
      ...line,
      id: `${index} ${line.name}`,
      type: "line",
      symbol: "none",
      silent: true,
      data: Array.from(x, (at, point) => [at, y[point]]),
    }));
  }

  function draw(id, all) {
    getElement(Number(id)).chart?.setOption({ series: all }, { replaceMerge: "series", lazyUpdate: true });
  }

  function show(picture) {
    answered ||= picture.asked_ms === askedMs;
    if (picture.ended) trouble = "ended";
    else if (picture.heard) trouble = "lost";
    liveUntilMs = picture.charts ? picture.asked_ms + picture.live_for_ms : 0;
    for (const [id, lines] of Object.entries(picture.charts ?? {})) draw(id, series(lines));
    check();
  }

  function edit(picture) {
    editor = picture;
    const point = (value, index) => ({ value, itemStyle: index === picture.selected ? { color: "#0072b2" } : {} });
    const itemStyle = { color: "#fff", borderColor: "#0072b2", borderWidth: 3, opacity: 1 };
    const points = { id: "points", type: "scatter", symbolSize: 18, z: 9, clip: false, itemStyle, cursor: "grab" };
    draw(picture.chart, [...series(picture.lines), { ...points, data: picture.points.map(point) }]);
  }

  function pixel(event) {
    const box = getHtmlElement(editor.chart).getBoundingClientRect();
    return [event.clientX - box.left, event.clientY - box.top];
  }

  function grab(event) {
    const chart = getElement(editor.chart).chart;
    const [x, y] = pixel(event);
    const places = editor.points.map((point) => chart.convertToPixel({ seriesId: "points" }, point));
    const distances = places.map((place) => Math.hypot(place[0] - x, place[1] - y));
    const index = distances.indexOf(Math.min(...distances));
    if (distances[index] > REACH_PX) return;
    drag = { index, pointer: event.pointerId, from: [x, y], place: places[index], sentMs: 0, moved: false };
    emitEvent("point", { index, phase: "select" });
  }

  function move(event) {
    if (event.pointerId !== drag?.pointer) return;
    const by = pixel(event).map((at, axis) => at - drag.from[axis]);
    drag.moved ||= Math.hypot(...by) > DRAG_PX;
    const phase = { pointermove: "move", pointerup: "drop", pointercancel: "select" }[event.type];
    if (drag.moved && (phase !== "move" || event.timeStamp - drag.sentMs > DRAG_MS)) {
      const place = drag.place.map((at, axis) => at + by[axis]);
      const [percent, share] = getElement(editor.chart).chart.convertFromPixel({ seriesId: "points" }, place);
      emitEvent("point", { index: drag.index, phase, percent, share });
      drag.sentMs = event.timeStamp;
    }
    if (phase !== "move") drag = null;
  }

  // These run before any widget's handler, so that the space bar can never press Arm.
  function key(event) {
    const typing = event.target.matches?.("input[type=text]:not([readonly])");
    if (!document.querySelector(".stop") || !(event.key === "Escape" || (event.key === " " && !typing))) return;
    event.preventDefault();
    event.stopImmediatePropagation();
    if (event.type === "keydown") emitEvent("stop");
  }

  function press(event) {
    if (event.target.closest?.(".stop")) emitEvent("stop");
    else if (event.type === "pointerdown" && editor && event.target.closest?.(".editor")) grab(event);
  }

  for (const type of ["keydown", "keyup"]) window.addEventListener(type, key, true);
  for (const type of ["pointerdown", "click"]) window.addEventListener(type, press, true);
  for (const type of ["pointermove", "pointerup", "pointercancel"]) window.addEventListener(type, move, true);
  document.addEventListener("visibilitychange", check);
  setInterval(check, PICTURE_MS / 4);
  return { show, edit };
})();
