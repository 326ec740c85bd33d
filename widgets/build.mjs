// Bundles the notebook widget and the standalone page into graphscope/static/.
import { build } from "esbuild";

const options = { bundle: true, minify: true, target: ["chrome111", "firefox115", "safari16.4"] };

// The style sheet travels inside the script, since it goes into a shadow root.
const styles = await build({ ...options, entryPoints: ["styles/index.css"], write: false });
const shared = { ...options, define: { STYLES: JSON.stringify(styles.outputFiles[0].text) } };

for (const [name, format] of [
  ["widget", "esm"],
  ["page", "iife"],
]) {
  await build({
    ...shared,
    format,
    entryPoints: [`src/${name}.ts`],
    outfile: `../graphscope/static/${name}.js`,
  });
}
