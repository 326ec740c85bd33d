/** The offline page's entry point. */

import { mount } from "./app";
import { element } from "./dom";
import { followAddress } from "./offline/address";
import { unpack } from "./offline/pool";
import { type Contents, OfflineSource } from "./offline/source";
import { Session } from "./state/session";

const LEFT_OUT =
  "For the passes that changed nothing, ranges of steps, focus and the raw graph, " +
  "open the trace in a notebook with gs.load.";

async function main(host: HTMLElement): Promise<void> {
  const contents = await unpack<Contents>("contents");
  const { opening, held } = contents;
  if (opening.empty) {
    host.append(element("p", {}, opening.empty));
    return;
  }
  for (const [index, step] of opening.steps.entries()) {
    if (!(index in held)) step.absent = true;
  }
  const session = new Session(opening, new OfflineSource(contents));
  const root = mount(host, session, new AbortController().signal);
  root.classList.add("x-page");
  root.append(element("footer.x-omissions", {}, LEFT_OUT));
  followAddress(session);
  root.focus();
}

const host = document.getElementById("explorer") as HTMLElement;
main(host).catch((error: Error) => host.append(element("p", { role: "alert" }, error.message)));
