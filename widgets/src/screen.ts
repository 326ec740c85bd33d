/** What the screen has room for. */

/** As on a phone that is held sideways; short.css agrees. */
export function isShort(): boolean {
  return matchMedia("(height < 480px)").matches;
}
