// The timeline of one trace, or of all the traces of a run.

import { loadSubject } from "../catalog.js";
import { select } from "../components/elements.js";
import { EmptyStore, loaded } from "../components/status.js";
import { subjectPickers } from "../components/subject.js";
import { useLoad } from "../hooks.js";
import { h } from "../libraries.js";
import { navigate } from "../route.js";
import { Explorer } from "./explorer.js";
import { CLOCKS, loadModel } from "./model.js";

/** @param {URLSearchParams} params @param {string} clock @param {AbortSignal} signal */
async function load(params, clock, signal) {
  const subject = await loadSubject(params, signal);
  return (
    subject && { subject, model: await loadModel(subject.trace ? [subject.trace] : subject.traces, clock, signal) }
  );
}

/** @param {{params: URLSearchParams}} props */
export function TimelinePage({ params }) {
  const clock = params.get("clock") ?? "wall";
  return loaded(
    useLoad((signal) => load(params, clock, signal), []),
    (found) => {
      if (!found) return h(EmptyStore, null);
      const { subject, model } = found;
      const { run } = subject;
      const stacked = model.sources.length > 1;
      const pickers = [
        subjectPickers("timeline", subject),
        stacked && select("Clock", clock, CLOCKS, (clock) => navigate("timeline", { run, clock })),
      ];
      const named = stacked ? { run, clock: params.get("clock") } : { trace: model.sources[0].trace.trace_id };
      return h(Explorer, { model, params, subject: named, pickers });
    },
  );
}
