/** Follows the notebook's light or dark theme, or the system's outside a notebook. */

export function watchTheme(apply: (theme: "light" | "dark") => void, signal: AbortSignal): void {
  const system = matchMedia("(prefers-color-scheme: dark)");
  const update = () => {
    const { jpThemeLight, vscodeThemeKind } = document.body.dataset;
    const dark = jpThemeLight
      ? jpThemeLight === "false"
      : vscodeThemeKind
        ? !vscodeThemeKind.includes("light")
        : system.matches;
    apply(dark ? "dark" : "light");
  };
  const observer = new MutationObserver(update);
  observer.observe(document.body, {
    attributeFilter: ["data-jp-theme-light", "data-vscode-theme-kind"],
  });
  system.addEventListener("change", update, { signal });
  signal.addEventListener("abort", () => observer.disconnect());
  update();
}
