/** Drags, taps and pinches. */

import type { Point } from "./rects";

/** A press that moves no further than this is a tap. */
const TAP_DISTANCE = 3;

/** Reports a drag on `target` as offsets from where it began, and a press without one as a tap. */
export function onDrag(
  target: HTMLElement,
  begin: (event: PointerEvent) => (dx: number, dy: number) => void,
  tap?: (event: PointerEvent, target: Element) => void,
): void {
  target.addEventListener("pointerdown", (down) => {
    if (down.button !== 0 || !down.isPrimary) return;
    const pressed = down.target as Element;
    const move = begin(down);
    const gesture = new AbortController();
    const untilOver = { signal: gesture.signal };
    let dragged = false;

    function onMove(event: PointerEvent): void {
      const dx = event.clientX - down.clientX;
      const dy = event.clientY - down.clientY;
      if (Math.hypot(dx, dy) > TAP_DISTANCE) dragged = true;
      if (dragged) move(dx, dy);
    }
    function onOtherPress(event: PointerEvent): void {
      // A second finger makes it a pinch.
      if (!event.isPrimary) gesture.abort();
    }
    function onRelease(): void {
      gesture.abort();
      if (!dragged) tap?.(down, pressed);
    }

    window.addEventListener("pointermove", onMove, untilOver);
    window.addEventListener("pointerdown", onOtherPress, untilOver);
    window.addEventListener("pointerup", onRelease, untilOver);
    window.addEventListener("pointercancel", () => gesture.abort(), untilOver);
  });
}

/** One move of two fingers. */
export interface Pinch {
  /** By what factor their distance grew. */
  spread: number;
  middle: Point;
  /** How far their middle went. */
  dx: number;
  dy: number;
}

function twoFingers(event: TouchEvent): { distance: number; middle: Point } | undefined {
  const [a, b] = event.touches;
  if (!a || !b) return undefined;
  const distance = Math.max(1, Math.hypot(a.clientX - b.clientX, a.clientY - b.clientY));
  return { distance, middle: { x: (a.clientX + b.clientX) / 2, y: (a.clientY + b.clientY) / 2 } };
}

export function onPinch(target: HTMLElement, move: (pinch: Pinch) => void): void {
  let last: ReturnType<typeof twoFingers>;
  const track = (event: TouchEvent) => {
    const now = twoFingers(event);
    if (last && now) {
      const dx = now.middle.x - last.middle.x;
      const dy = now.middle.y - last.middle.y;
      move({ spread: now.distance / last.distance, middle: now.middle, dx, dy });
    }
    last = now;
  };
  for (const type of ["touchstart", "touchmove", "touchend", "touchcancel"] as const) {
    target.addEventListener(type, track, { passive: true });
  }
}
