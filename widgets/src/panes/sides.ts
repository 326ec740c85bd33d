/** Shows and hides the two side panes, which give way to the picture where room is short. */

import { isShort } from "../screen";
import type { Session } from "../state/session";
import type { Tree } from "./tree";

/** In a narrower explorer the inspector stays shut until a node is selected. */
const ROOMY = 1000;
/** In a narrower one the tree is shut too, and opens over the picture; tree.css agrees. */
const NARROW = 640;

export class Sides {
  /** The panes that the user showed or hid, which then stay so. */
  private readonly chosen = new Set<HTMLElement>();
  private narrow?: boolean;

  constructor(
    private readonly root: HTMLElement,
    private readonly session: Session,
    private readonly tree: Tree | undefined,
    private readonly inspector: HTMLElement,
    signal: AbortSignal,
  ) {
    // The width is known only once the notebook has attached the output.
    const observer = new ResizeObserver(() => this.fit());
    observer.observe(root);
    signal.addEventListener("abort", () => observer.disconnect());
    session.on("selection", () => {
      if (this.chosen.has(inspector)) return;
      if (session.selection) inspector.hidden = false;
      else if (this.narrow) inspector.hidden = true;
    });
    if (tree) {
      tree.onChoose = () => {
        if (this.narrow) tree.element.hidden = true;
      };
    }
  }

  readonly toggleTree = (): void => {
    if (!this.tree) return;
    this.tree.element.hidden = !this.tree.element.hidden;
    if (!this.narrow) this.chosen.add(this.tree.element);
    this.tree.scrollToCurrent();
  };

  readonly toggleInspector = (): void => {
    this.chosen.add(this.inspector);
    this.inspector.hidden = !this.inspector.hidden;
  };

  fit(): void {
    const { root, tree, inspector, chosen } = this;
    const width = root.clientWidth;
    if (!width) return;
    if (!chosen.has(inspector) && !this.session.selection) inspector.hidden = width < ROOMY;
    const narrow = width < NARROW || isShort();
    const crossedLimit = narrow !== this.narrow;
    if (tree && crossedLimit && (narrow || !chosen.has(tree.element))) {
      tree.element.hidden = narrow;
      chosen.delete(tree.element);
    }
    this.narrow = narrow;
    tree?.scrollToCurrent();
  }
}
