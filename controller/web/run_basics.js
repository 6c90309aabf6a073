/* What a run's text and its charts share: formats, making elements, and reading the dossier. */
"use strict";

const SquallBasics = (() => {
  const isNumber = Number.isFinite;
  const plural = (count, word) => `${count.toLocaleString("en")} ${word}${count === 1 ? "" : "s"}`;
  const round = (value, digits = 3) => String(Number(value.toPrecision(digits)));
  const share = value => `${round(value * 100, 5)}%`;
  const compact = new Intl.NumberFormat("en", {notation: "compact", maximumSignificantDigits: 3});
  const amount = value => Math.abs(value) < 1e4 ? round(value, 4) : compact.format(value);
  const date = run => new Date(run.started * 1000).toISOString().slice(0, 19).replace("T", " ") + " UTC";

  function duration(seconds) {
    if (!isNumber(seconds)) return "";
    if (seconds === 0) return "0s";
    if (seconds < 1) return `${round(seconds * 1000)}ms`;
    if (seconds < 60) return `${round(seconds)}s`;
    const whole = Math.round(seconds), parts = [whole / 3600, whole / 60 % 60, whole % 60];
    return parts.map((part, i) => part >= 1 ? Math.floor(part) + "hms"[i] : "").join("");
  }

  function make(name, classes, ...children) {
    const element = document.createElement(name);
    if (classes) element.className = classes;
    element.append(...children.flat().filter(child => child || child === 0));
    return element;
  }

  const list = (run, key) => run.result?.[key] ?? [];

  return {isNumber, plural, round, share, amount, date, duration, make, list};
})();
