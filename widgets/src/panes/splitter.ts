/** The handle between two panes: a drag or the arrow keys resize one, Enter collapses it. */

import { assign, clamp, element } from "../dom";
import { onDrag } from "../gestures";

const LEAST = 120;
const KEY_STEP = 24;

/** `grows` is 1 if the pane comes before its handle, and -1 if it comes after. */
export function splitter(
  pane: HTMLElement,
  label: string,
  size: "width" | "height",
  grows: 1 | -1,
  toggle?: () => void,
): HTMLElement {
  const across = size === "width";
  const made = element("div.x-splitter", {
    role: "separator",
    tabindex: 0,
    "aria-label": label,
    "aria-orientation": across ? "vertical" : "horizontal",
  });
  const measure = () => pane.getBoundingClientRect()[size];
  const resize = (pixels: number) => {
    const most = across ? (pane.parentElement?.clientWidth ?? 0) * 0.6 : Number.POSITIVE_INFINITY;
    const kept = Math.round(clamp(pixels, across ? LEAST : LEAST / 2, most));
    pane.style[size] = `${kept}px`;
    pane.classList.add("x-sized");
    assign(made, { "aria-valuenow": kept });
  };
  onDrag(made, () => {
    const start = measure();
    return (dx, dy) => resize(start + grows * (across ? dx : dy));
  });
  made.addEventListener("dblclick", () => toggle?.());
  made.addEventListener("keydown", (event) => {
    const back = across ? "ArrowLeft" : "ArrowUp";
    const forward = across ? "ArrowRight" : "ArrowDown";
    if (event.key === back) resize(measure() - grows * KEY_STEP);
    else if (event.key === forward) resize(measure() + grows * KEY_STEP);
    else if (event.key === "Enter") toggle?.();
    else return;
    event.preventDefault();
    event.stopPropagation();
  });
  return made;
}
