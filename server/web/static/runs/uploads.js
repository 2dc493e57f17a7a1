// The uploads of this visit. They live outside any view, so that one goes on while the user looks elsewhere.

import { ingest } from "../api.js";
import { counted } from "../format.js";
import { useLayoutEffect, useState } from "../libraries.js";

/** @typedef {{path: string, file: File}} Picked */
/** @typedef {object} Upload
 * @property {string} title
 * @property {number} bytes
 * @property {number} sent From 0 to 1.
 * @property {import("../api.js").IngestReport} [report]
 * @property {Error} [error] */

/** @type {Upload[]} */
let uploads = [];
const changes = new EventTarget();

/** @param {Upload[]} next */
function publish(next) {
  uploads = next;
  changes.dispatchEvent(new Event("change"));
}

/** The newest comes first. */
export function useUploads() {
  const [list, setList] = useState(uploads);
  useLayoutEffect(() => {
    const update = () => setList(uploads);
    changes.addEventListener("change", update);
    return () => changes.removeEventListener("change", update);
  }, []);
  return list;
}

/** @param {Upload} upload */
export const dismiss = (upload) => publish(uploads.filter((other) => other !== upload));

/** Sends files as one run, which takes its name from the first if `run` is blank.
 * @param {Promise<Picked[]>} picking @param {string} run */
export async function upload(picking, run) {
  /** @type {Upload} */
  const entry = { title: "Files", bytes: 0, sent: 0 };
  /** @param {Partial<Upload>} fields */
  const update = (fields) => {
    Object.assign(entry, fields);
    publish([...uploads]);
  };
  publish([entry, ...uploads]);
  try {
    const files = await picking;
    if (files.length === 0) throw new Error("There is no file to send.");
    const [{ path, file }] = files;
    const alone = files.length === 1;
    update({
      title: alone ? path : counted(files.length, "file"),
      bytes: files.reduce((sum, it) => sum + it.file.size, 0),
    });
    const form = new FormData();
    for (const { path, file } of files) form.append("file", file, path);
    const params = { run: run.trim() || path.split(/[./]/)[0], source: alone ? path : "" };
    update({ report: await ingest(alone ? file : form, params, (sent) => update({ sent })) });
  } catch (error) {
    update({ error: /** @type {Error} */ (error) });
  }
}
