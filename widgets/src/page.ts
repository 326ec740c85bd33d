/** The offline page's entry point. */

import { mount } from "./app";
import { button, element, fill } from "./dom";
import { followAddress } from "./offline/address";
import { unpack } from "./offline/pool";
import { type Contents, OfflineSource } from "./offline/source";
import { Session } from "./state/session";

const LEFT_OUT =
  "For the passes that changed nothing, ranges of steps, focus and the raw graph, " +
  "open the trace in a notebook with gs.load.";

/** Says, under the toolbar, what a link asked for that the page does not have. */
function lackNotice(root: HTMLElement): (lacks: string[]) => void {
  const notice = element("div.x-banner.x-lacks", { role: "alert", "data-style": "warning" });
  root.querySelector(".x-main")?.before(notice);
  const hide = button("Hide", () => fill(notice), { class: "x-link" });
  return (lacks) => {
    if (lacks.length > 0) fill(notice, `${lacks.join(" ")} `, hide);
    else fill(notice);
  };
}

async function main(host: HTMLElement): Promise<void> {
  const contents = await unpack<Contents>("contents");
  contents.legend = await unpack("legend");
  const { opening, held } = contents;
  if (opening.empty) {
    host.append(element("p", {}, opening.empty));
    return;
  }
  for (const [index, step] of opening.steps.entries()) {
    if (!(index in held)) step.absent = true;
  }
  const source = new OfflineSource(contents);
  // The tests of the layout ask it for pictures, with the bounds that no file has.
  Object.assign(host, { source });
  const session = new Session(opening, source);
  const root = mount(host, session, new AbortController().signal);
  root.classList.add("x-page");
  root.append(element("footer.x-omissions", {}, LEFT_OUT));
  followAddress(session, lackNotice(root));
  root.focus();
}

const host = document.getElementById("explorer") as HTMLElement;
main(host).catch((error: Error) => host.append(element("p", { role: "alert" }, error.message)));
