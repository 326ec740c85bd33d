/** Asks for the neighbouring steps before the user does, one question at a time. */

import type { Anchor, Mode, Place, Source, View } from "../protocol";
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

const REACH: (1 | -1)[] = [1, -1, 1, 1, -1];
/** A whole large graph takes the kernel too long to draw on the off chance. */
const MOST_PARTS = 3000;

/** Puts the very questions that stepping would put, so that their answers are in the source. */
export async function prefetch(session: Outlook, wanted: () => boolean): Promise<void> {
  const { source, list } = session;
  if (!source.live || (session.scene?.picture.parts.length ?? 0) > MOST_PARTS) return;
  const start = { step: session.place.step, anchor: session.anchor };
  const fronts = { 1: { ...start }, [-1]: { ...start } };
  try {
    for (const direction of REACH) {
      const front = fronts[direction];
      const step = list.neighbour(front.step, direction);
      if (step === undefined) continue;
      front.step = step;
      const mode = session.modeAt({ step });
      const draw = (view: View) => source.ask("picture", { step, mode, view }, wanted);
      const scene = new Scene(await draw(session.view), mode);
      if (session.asText)
        await source.ask("text", { step, mode, method: session.view.method }, wanted);
      const node =
        front.anchor && (await source.ask("follow", { ...front.anchor, to: { step } }, wanted));
      if (!node) continue;
      front.anchor = { step, node };
      const path = pathIn(node, mode);
      if (path !== undefined && session.focused) await draw({ ...session.view, focus: path });
      else if (path !== undefined && !scene.rectOf(node)) {
        await draw({ ...session.view, reveal: [path] });
      }
      await source.ask("node", { step, node, mode }, wanted);
    }
  } catch {
    // The user has moved on; or the step cannot be drawn, which a visit to it will report.
  }
}
