/** The picture on the screen: it pans, zooms, takes clicks, and keeps its place across steps. */

import { assign, element, shape } from "../dom";
import { onDrag, onPinch } from "../gestures";
import type { Rect } from "../protocol";
import { contains, overlaps } from "../rects";
import type { Scene } from "../state/scene";
import type { Aim, Session } from "../state/session";
import { Camera } from "./camera";
import { Minimap } from "./minimap";
import { type Palette, paintOutline, paletteOf } from "./outline";
import { Parts } from "./parts";
import { spotOf, startOf } from "./spots";

export const ZOOM_STEP = 1.25;
const HINT_MS = 1400;
/** Further out, text cannot be read and only costs time. */
const TEXT_FROM = 0.3;
const LOWEST_BOX = 20;

const RING_GAP = 4;
/** How far an overlay's figure stands out of its box; drawing/svg/overlays.py places it. */
const FIGURE = { above: 9, beside: 4 };

function ringAround([x, y, width, height]: Rect, isOverlaid: boolean) {
  // A row in a box has no room around it: a ring there would cross the next row's text.
  if (height < LOWEST_BOX) return { x, y, width, height, rx: 4 };
  const above = RING_GAP + (isOverlaid ? FIGURE.above : 0);
  const beside = RING_GAP + (isOverlaid ? FIGURE.beside : 0);
  return {
    x: x - beside,
    y: y - above,
    width: width + 2 * beside,
    height: height + above + RING_GAP,
    rx: 12,
  };
}

export class Stage {
  readonly camera = new Camera();
  /** Called when the picture, or the change in view, is another. */
  onChange = () => {};
  change = 0;
  /** The group that the keyboard is on. */
  cursor?: string;
  /** Whether the keyboard was used last: only then is the cursor shown. */
  showsCursor = false;
  private readonly parts = new Parts();
  private readonly ring = shape("rect", { class: "x-ring" });
  private readonly world = shape("g");
  private readonly svg = shape("svg", { class: "x-svg" });
  private readonly far = element("canvas.x-far", { hidden: true });
  private readonly minimap = new Minimap(this.camera, () => this.moved());
  private readonly hint = element(
    "div.x-hint",
    {},
    "Ctrl + scroll zooms · Shift + scroll or drag pans",
  );
  private readonly surface = element("div.x-surface", {}, this.far, this.svg);
  readonly element = element(
    "div.x-stage",
    { tabindex: 0, role: "group", "aria-label": "Graph" },
    this.surface,
    this.minimap.element,
    this.hint,
  );
  private scene?: Scene;
  /** Where the selected node was when the picture was last painted. */
  private selected?: Rect;
  private palette?: Palette;
  private pendingPaint = 0;
  private hintTimer = 0;
  /** Set until the user moves the view: a resize then aims again. */
  private aim?: Aim;

  constructor(
    private readonly session: Session,
    /** Whether nothing around the explorer scrolls, so that the wheel is free. */
    private readonly alone: () => boolean,
    signal: AbortSignal,
  ) {
    this.world.append(this.parts.element, this.ring);
    this.svg.append(this.world);
    session.on("scene", (aim) => this.show(aim));
    session.on("selection", () => this.paint());
    session.on("pick", () => {
      if (session.selection) this.cursor = undefined;
    });
    onDrag(
      this.surface,
      () => {
        const { x, y } = this.camera;
        return (dx, dy) => this.pan(x + dx - this.camera.x, y + dy - this.camera.y);
      },
      (event, target) => this.tap(event, target),
    );
    onPinch(this.surface, ({ spread, middle, dx, dy }) => {
      const { left, top } = this.surface.getBoundingClientRect();
      this.pan(dx, dy);
      this.zoom(spread, middle.x - left, middle.y - top);
    });
    this.element.addEventListener("wheel", (event) => this.wheel(event), { passive: false });
    const observer = new ResizeObserver(() => this.resize());
    observer.observe(this.element);
    signal.addEventListener("abort", () => {
      observer.disconnect();
      cancelAnimationFrame(this.pendingPaint);
    });
  }

  get changes(): Rect[] {
    return this.scene?.picture.changes ?? [];
  }

  pan(dx: number, dy: number): void {
    this.camera.moveTo(this.camera.x + dx, this.camera.y + dy);
    this.moved();
  }

  zoom(factor: number, x?: number, y?: number): void {
    this.camera.zoom(factor, x, y);
    this.moved();
  }

  fit(): void {
    this.camera.fit();
    this.moved();
  }

  bringIntoView(rect: Rect): void {
    if (this.camera.readable) this.camera.include(rect);
    else this.camera.open(rect);
    this.moved();
  }

  nextChange(direction: 1 | -1): void {
    const { changes } = this;
    const shown = changes[this.change];
    if (!shown) return;
    // The change that is counted comes first, if the view has left it.
    if (overlaps(this.camera.window, shown)) {
      this.change = (this.change + direction + changes.length) % changes.length;
    }
    const rect = changes[this.change] as Rect;
    this.camera.open(startOf(rect, this.scene?.picture.outline ?? [], this.camera));
    this.moved();
    this.flash(rect);
    this.onChange();
  }

  /** Repaints what is not styled by CSS, after the theme has changed. */
  recolour(): void {
    this.palette = undefined;
    this.paint();
  }

  private flash([x, y, width, height]: Rect): void {
    const box = { x: x - 8, y: y - 8, width: width + 16, height: height + 16 };
    const flash = shape("rect", { class: "x-flash", rx: 14, ...box });
    flash.addEventListener("animationend", () => flash.remove());
    this.world.append(flash);
  }

  private moved(): void {
    this.aim = undefined;
    if (this.pendingPaint === 0) this.pendingPaint = requestAnimationFrame(() => this.paint());
  }

  private show(aim: Aim): void {
    const old = this.scene;
    const { scene } = this.session;
    this.scene = scene;
    const wasHidden = this.element.hidden;
    this.element.hidden = !scene || Boolean(this.session.lines);
    if (scene?.picture !== old?.picture) {
      this.parts.reset(scene?.picture.parts ?? []);
      this.palette = undefined;
      this.change = 0;
    }
    if (aim.at !== "group") this.cursor = undefined;
    // Measuring forces a layout, and `resize` hears of any later change.
    if (wasHidden || this.camera.width === 0) this.measure();
    this.point(aim, old);
    this.paint();
    this.onChange();
  }

  /** Moves the camera for a new picture, so that what the user was looking at stays put. */
  private point(aim: Aim, old?: Scene): void {
    const { camera, scene } = this;
    if (!scene) return;
    camera.bounds = scene.bounds;
    camera.outline = scene.picture.outline;
    if (old && this.keepPlace(aim, old, scene)) {
      this.aim = undefined;
      return;
    }
    this.aim = aim;
    camera.open(scene.rectOf(this.session.selection) ?? spotOf(scene.picture, camera));
  }

  /** Keeps something of the old picture where it is on the screen. False if nothing can be. */
  private keepPlace(aim: Aim, old: Scene, scene: Scene): boolean {
    const { camera } = this;
    const selected = scene.rectOf(this.session.selection);
    const isSamePicture = old.picture === scene.picture;
    switch (aim.at) {
      case "group":
        return this.pin(scene.groups.get(aim.key), old.groups.get(aim.key), "corner");
      case "selection":
        if (!selected || !isSamePicture || !camera.readable) return false;
        if (!contains(camera.window, selected)) camera.frame(selected);
        return true;
      case "step":
        return this.pin(selected, this.selectedInView(), "centre");
      case "view": {
        if (this.pin(selected, this.selectedInView(), "centre")) return true;
        const fitsWhole = scene.picture.height * camera.scale < camera.height;
        if (fitsWhole && !isSamePicture) return false;
        return this.pinAnyNode(old, scene);
      }
      case "whole":
        return false;
    }
  }

  private pinAnyNode(old: Scene, scene: Scene): boolean {
    const { window } = this.camera;
    for (const [path, rect] of old.nodes) {
      if (overlaps(window, rect) && this.pin(scene.nodes.get(path), rect, "centre")) return true;
    }
    return false;
  }

  private pin(
    target: Rect | undefined,
    former: Rect | undefined,
    by: "centre" | "corner",
  ): boolean {
    if (!target || !former) return false;
    this.camera.pin(target, former, by);
    return true;
  }

  private selectedInView(): Rect | undefined {
    const { selected, camera } = this;
    return selected && overlaps(camera.window, selected) ? selected : undefined;
  }

  /** False while the stage is hidden. */
  private measure(): boolean {
    const { clientWidth, clientHeight } = this.surface;
    if (clientWidth === 0) return false;
    this.camera.width = clientWidth;
    this.camera.height = clientHeight;
    return true;
  }

  private resize(): void {
    const { camera } = this;
    const seen = this.selectedInView();
    if (!this.measure()) return;
    this.palette = undefined;
    if (this.aim) this.point(this.aim);
    else if (seen) camera.include(seen);
    this.paint();
  }

  private paint(): void {
    cancelAnimationFrame(this.pendingPaint);
    this.pendingPaint = 0;
    const { camera, scene } = this;
    const group = this.showsCursor && this.cursor ? scene?.groups.get(this.cursor) : undefined;
    this.selected = scene?.rectOf(this.session.selection);
    if (!scene || camera.width === 0) return;
    const { x, y, scale } = camera;
    assign(this.world, { transform: `translate(${x} ${y}) scale(${scale})` });
    this.svg.classList.toggle("x-distant", scale < TEXT_FROM);
    const isOverlaid = this.session.isOverlaid(this.session.place);
    assign(this.ring, ringAround(group ?? this.selected ?? [0, 0, 0, 0], isOverlaid));
    if (!this.palette) {
      this.palette = paletteOf(this.element);
      this.minimap.paint(scene.picture, this.palette);
    }
    this.far.hidden = this.parts.cover(camera.window, scale);
    if (!this.far.hidden) {
      const projection = { x, y, scaleX: scale, scaleY: scale };
      paintOutline(this.far, camera, scene.picture.outline, projection, this.palette);
    }
    this.minimap.track();
  }

  private tap(event: PointerEvent, target: Element): void {
    const { scene, session, camera } = this;
    if (!scene) return;
    this.aim = undefined;
    this.showsCursor = false;
    if (!this.far.hidden) {
      const box = this.element.getBoundingClientRect();
      this.zoom(0.8 / camera.scale, event.clientX - box.left, event.clientY - box.top);
      return;
    }
    // The bar of a delegate or a branch is a node and a group at once.
    const node = target.closest<SVGElement>("[data-node]")?.dataset;
    const group = target.closest<SVGElement>("[data-group]");
    if (node?.node !== undefined)
      session.select(scene.nodeAt(node.node, node.change === "removed"));
    if (group?.dataset.group !== undefined) {
      this.cursor = group.dataset.group;
      session.toggleGroup(this.cursor, group.getAttribute("aria-expanded") !== "true");
    }
    if (!node && !group && !session.focused) session.select(null);
  }

  private wheel(event: WheelEvent): void {
    const unit = event.deltaMode ? 16 : 1;
    const dx = event.deltaX * unit;
    const dy = event.deltaY * unit;
    if (event.ctrlKey || event.metaKey) {
      const box = this.element.getBoundingClientRect();
      // A pinch comes as many small turns of the wheel, a mouse as a few large ones.
      const turn = Math.sign(dy) * Math.min(Math.abs(dy), 25);
      this.zoom(Math.exp(-turn / 100), event.clientX - box.left, event.clientY - box.top);
    } else if (this.alone()) {
      this.pan(-dx, -dy);
    } else if (event.shiftKey) {
      // With Shift held, some browsers report the turn as a sideways one.
      this.pan(0, dy === 0 ? -dx : -dy);
    } else {
      this.hint.classList.add("x-shown");
      clearTimeout(this.hintTimer);
      this.hintTimer = setTimeout(() => this.hint.classList.remove("x-shown"), HINT_MS);
      return;
    }
    event.preventDefault();
    event.stopPropagation();
  }
}
