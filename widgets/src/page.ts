/** The standalone page's entry point. */

import { mount } from "./app";
import { element } from "./dom";
import { type Contents, EmbeddedSource, unpack } from "./sources/embedded";
import { Session } from "./state/session";

async function main(): Promise<void> {
  const contents = await unpack<Contents>("contents");
  const host = document.getElementById("explorer");
  if (!contents || !host) return;
  if (contents.opening.empty) return host.append(element("p", {}, contents.opening.empty));
  const session = new Session(contents.opening, new EmbeddedSource(contents));
  const root = mount(host, session, new AbortController().signal);
  root.classList.add("x-page");
  root.append(element("footer.x-omissions", {}, contents.omissions.join(" ")));
  session.go(session.place);
  root.focus();
}

void main();
