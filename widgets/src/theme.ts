/** Follows the notebook's light or dark theme, or the system's outside a notebook. */

export function watchTheme(apply: (theme: "light" | "dark") => void, signal: AbortSignal): void {
  const system = matchMedia("(prefers-color-scheme: dark)");
  const isDark = () => {
    const { jpThemeLight, vscodeThemeKind } = document.body.dataset;
    if (jpThemeLight) return jpThemeLight === "false";
    if (vscodeThemeKind) return !vscodeThemeKind.includes("light");
    return system.matches;
  };
  const update = () => apply(isDark() ? "dark" : "light");
  const observer = new MutationObserver(update);
  observer.observe(document.body, {
    attributeFilter: ["data-jp-theme-light", "data-vscode-theme-kind"],
  });
  system.addEventListener("change", update, { signal });
  signal.addEventListener("abort", () => observer.disconnect());
  update();
}
