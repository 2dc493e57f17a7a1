// What a search text matches: names that hold it in any case, or if it is in double quotes, the name that is just that.

/** @param {string} text */
const quoted = (text) => /^"(.+)"$/s.exec(text)?.[1];

/** The search text that matches only this name.
 * @param {string} name */
export const exactly = (name) => `"${name}"`;

/** @param {string} text @returns {(name: string) => boolean} */
export function matcher(text) {
  const [whole, part] = [quoted(text), text.toLowerCase()];
  return whole ? (name) => name === whole : (name) => name.toLowerCase().includes(part);
}

/** A condition on `name`, with its parameter `$2`.
 * @param {string} text @returns {[sql: string, param: string]} */
export function condition(text) {
  const whole = quoted(text);
  return whole ? ["name = $2", whole] : ["strpos(lower(name), lower($2)) > 0", text];
}
