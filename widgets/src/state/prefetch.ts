/** Asks for the neighbouring steps before the user does, one question at a time. */

import type { Anchor, Mode, Place, Selection, Source, View } from "../protocol";
import { pathIn, Scene } from "./scene";
import type { StepList } from "./steps";

/** What decides the questions that a step would put. */
interface Outlook {
  source: Source;
  list: StepList;
  place: Place;
  view: View;
  asText: boolean;
  focused: boolean;
  anchor?: Anchor;
  scene?: Scene;
  modeAt(place: Place): Mode;
}

/** How far prefetching has got in one direction, and where the selection last was. */
interface Front {
  step: number;
  anchor?: Anchor;
}

const REACH: (1 | -1)[] = [1, -1, 1, 1, -1];
/** A whole large graph takes the kernel too long to draw on the off chance. */
const MOST_PARTS = 3000;

/** Puts the very questions that stepping would put, so that their answers are in the source. */
export async function prefetch(session: Outlook, wanted: () => boolean): Promise<void> {
  const { list } = session;
  if (!session.source.live || (session.scene?.picture.parts.length ?? 0) > MOST_PARTS) return;
  const ahead: Front = { step: session.place.step, anchor: session.anchor };
  const behind: Front = { ...ahead };
  try {
    for (const direction of REACH) {
      const front = direction > 0 ? ahead : behind;
      const step = list.neighbour(front.step, direction);
      if (step === undefined) continue;
      front.step = step;
      const node = await fetchStep(session, step, front.anchor, wanted);
      if (node) front.anchor = { step, node };
    }
  } catch {
    // The user has moved on; or the step cannot be drawn, which a visit to it will report.
  }
}

/** Gives the node that the selection would be there. */
async function fetchStep(
  session: Outlook,
  step: number,
  anchor: Anchor | undefined,
  wanted: () => boolean,
): Promise<Selection | null> {
  const { source, view } = session;
  const mode = session.modeAt({ step });
  const draw = (more: View) =>
    source.ask("picture", { step, mode, view: { ...view, ...more } }, wanted);
  const scene = new Scene(await draw({}), mode);
  if (session.asText) await source.ask("text", { step, mode, method: view.method }, wanted);
  if (!anchor) return null;
  const node = await source.ask("follow", { ...anchor, to: { step } }, wanted);
  if (!node) return null;
  const path = pathIn(node, mode);
  if (path !== undefined) {
    if (session.focused) await draw({ focus: path });
    else if (!scene.rectOf(node)) await draw({ reveal: [path] });
  }
  await source.ask("node", { step, node, mode }, wanted);
  return node;
}
