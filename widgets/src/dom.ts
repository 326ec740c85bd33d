/** Builds elements. Text only ever enters as text nodes and attribute values. */

/** An undefined child is left out. */
export type Child = Node | string | undefined;
type Attributes = Record<string, string | number | boolean | undefined>;

/** `element("div.x-row.x-muted", ...)` makes a div with those classes. */
export function element<K extends keyof HTMLElementTagNameMap>(
  selector: K | `${K}.${string}`,
  attributes: Attributes = {},
  ...children: Child[]
): HTMLElementTagNameMap[K] {
  const [tag, ...classes] = selector.split(".");
  const made = document.createElement(tag as K);
  if (classes.length > 0) made.className = classes.join(" ");
  assign(made, attributes);
  fill(made, ...children);
  return made;
}

export function shape<K extends keyof SVGElementTagNameMap>(
  tag: K,
  attributes: Attributes = {},
): SVGElementTagNameMap[K] {
  const made = document.createElementNS("http://www.w3.org/2000/svg", tag);
  assign(made, attributes);
  return made;
}

export function assign(target: Element, attributes: Attributes): void {
  for (const [name, value] of Object.entries(attributes)) {
    if (value === undefined) target.removeAttribute(name);
    else target.setAttribute(name, String(value));
  }
}

/** Replaces the children. If one held the focus, the keyboard stays within the explorer. */
export function fill(target: Element, ...children: Child[]): void {
  const active = (target.getRootNode() as ShadowRoot).activeElement;
  const heldFocus = active !== target && target.contains(active);
  target.replaceChildren(
    ...children.filter((child) => child !== undefined).filter((child) => child !== ""),
  );
  if (heldFocus) target.closest<HTMLElement>("[tabindex]")?.focus({ preventScroll: true });
}

/** Makes `children` the children, touching none that is already in its place. */
export function arrange(target: Element, children: Element[]): void {
  const kept = new Set(children);
  for (const child of [...target.children]) {
    if (!kept.has(child)) child.remove();
  }
  let next: Element | null = null;
  for (const child of children.toReversed()) {
    if (child.parentNode !== target) target.insertBefore(child, next);
    next = child;
  }
}

export function button(label: Child, action: () => void, attributes: Attributes = {}) {
  const made = element("button", { type: "button", ...attributes }, label);
  made.addEventListener("click", action);
  return made;
}

const ICONS = {
  previous: "M10.5 3.5 5 8l5.5 4.5z",
  next: "M5.5 3.5 11 8l-5.5 4.5z",
  caret: "m6 4 4 4-4 4",
  plus: "M8 3.5v9M3.5 8h9",
  minus: "M3.5 8h9",
  screen: "M2.5 6V2.5H6M10 2.5h3.5V6M13.5 10v3.5H10M6 13.5H2.5V10",
  left: "M2.5 3h11v10h-11zM6.5 3v10",
  right: "M2.5 3h11v10h-11zM9.5 3v10",
  fit: "M2.5 2.5h11v11h-11zM6 6h4v4H6z",
  save: "M8 2.5v8M4.8 7.5 8 10.7l3.2-3.2M3 13.5h10",
  close: "m4 4 8 8M12 4l-8 8",
  help: "M5.8 6a2.2 2.2 0 1 1 3.3 1.9C8.4 8.4 8 8.8 8 9.7M8 12v.4",
};

export function icon(name: keyof typeof ICONS): SVGSVGElement {
  const made = shape("svg", {
    viewBox: "0 0 16 16",
    class: `x-icon x-${name}`,
    "aria-hidden": true,
  });
  made.append(shape("path", { d: ICONS[name] }));
  return made;
}

export function iconButton(name: keyof typeof ICONS, label: string, action: () => void) {
  return button(icon(name), action, { class: "x-square", "aria-label": label, title: label });
}

/** A button that shows its label, or in a narrow explorer its icon. */
export function toolButton(name: keyof typeof ICONS, label: string, key: string, act: () => void) {
  const made = button(icon(name), act, {
    class: "x-tool",
    "aria-label": label,
    title: `${label} (${key})`,
  });
  made.append(element("span.x-roomy", {}, label));
  return made;
}

export function clamp(value: number, low: number, high: number): number {
  return Math.max(low, Math.min(high, value));
}

export function plural(count: number, word: string): string {
  return `${count.toLocaleString("en")} ${word}${count === 1 ? "" : "s"}`;
}

/** The words that are there, with dots between them. */
export function dotted(words: (string | undefined)[]): string {
  return words.filter((word) => word !== undefined && word !== "").join(" · ");
}
