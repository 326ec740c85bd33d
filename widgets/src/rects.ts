/** Rectangles, which Python sends as four numbers each to keep a large picture small. */

import type { Rect } from "./protocol";

export interface Point {
  x: number;
  y: number;
}

export interface Size {
  width: number;
  height: number;
}

export interface Edges {
  left: number;
  top: number;
  right: number;
  bottom: number;
}

export function edgesOf([x, y, width, height]: Rect): Edges {
  return { left: x, top: y, right: x + width, bottom: y + height };
}

export function sizeOf([, , width, height]: Rect): Size {
  return { width, height };
}

export function contains(outerRect: Rect, innerRect: Rect): boolean {
  const outer = edgesOf(outerRect);
  const inner = edgesOf(innerRect);
  const across = outer.left <= inner.left && inner.right <= outer.right;
  return across && outer.top <= inner.top && inner.bottom <= outer.bottom;
}

export function overlaps(first: Rect, second: Rect): boolean {
  const a = edgesOf(first);
  const b = edgesOf(second);
  return a.left < b.right && b.left < a.right && a.top < b.bottom && b.top < a.bottom;
}

/** The smallest rectangle that holds both. */
export function union(first: Rect, second: Rect): Rect {
  const a = edgesOf(first);
  const b = edgesOf(second);
  const left = Math.min(a.left, b.left);
  const top = Math.min(a.top, b.top);
  return [left, top, Math.max(a.right, b.right) - left, Math.max(a.bottom, b.bottom) - top];
}

/** Orders rectangles by their top edges. */
export function topFirst(first: Rect, second: Rect): number {
  return edgesOf(first).top - edgesOf(second).top;
}

export function inReadingOrder(first: Rect, second: Rect): number {
  const down = topFirst(first, second);
  return down === 0 ? edgesOf(first).left - edgesOf(second).left : down;
}
