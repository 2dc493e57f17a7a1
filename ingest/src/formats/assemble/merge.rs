//! Lets several threads assemble at once, each into a fork that is then absorbed.

use planedb_schema::{TextId, Value};
use rayon::prelude::*;

use super::{Assembler, Sketch};
use crate::recording::{Batch, Recording};

/// Gives a fork's text its id in the assembler that absorbs the fork.
pub(in crate::formats) type Adopt<'a> = &'a mut dyn FnMut(TextId) -> TextId;

/// The number of pieces to cut some work into. Each fork copies the table of texts, so more would cost memory.
pub(in crate::formats) fn fork_count() -> usize {
    rayon::current_num_threads().clamp(2, 16)
}

impl Assembler {
    /// Runs `add` on the pieces on several threads. The assembler ends up as if they had been added one after another.
    /// `keep` takes what each call returns, in order.
    ///
    /// `add` may use the texts that exist already. Its sketches must state no attribution, and it must name no plane or line.
    pub(in crate::formats) fn in_parallel<P: Sync, T: Send, E: Send>(
        &mut self,
        pieces: &[P],
        add: impl Fn(&P, &mut Self) -> Result<T, E> + Sync,
        mut keep: impl FnMut(T, Adopt<'_>),
    ) -> Result<(), E> {
        if let [only] = pieces {
            return add(only, self).map(|made| keep(made, &mut |id| id));
        }
        let shared_texts = self.recording.texts.count();
        let forks = pieces.par_iter().map(|piece| {
            let recording = Recording { texts: self.recording.texts.clone(), ..Recording::default() };
            let mut fork = Self { recording, ..Self::default() };
            add(piece, &mut fork).map(|made| (fork, made))
        });
        for outcome in forks.collect::<Vec<_>>() {
            let (fork, made) = outcome?;
            let own = &fork.recording.texts;
            let added = (shared_texts..own.count()).map(|id| self.recording.texts.intern(&own[TextId(id)]));
            let added = Vec::from_iter(added);
            let mut adopt = |id: TextId| id.0.checked_sub(shared_texts).map_or(id, |index| added[index as usize]);
            keep(made, &mut adopt);
            self.absorb(fork, &mut adopt);
        }
        Ok(())
    }

    /// Takes over the events and warnings of a fork.
    fn absorb(&mut self, fork: Self, adopt: Adopt<'_>) {
        let Recording { source, warnings, .. } = fork.recording;
        self.recording.warnings.merge(warnings);
        let first_blob = self.recording.source.blobs.len() as u32;
        self.recording.source.blobs.extend(source.blobs);

        let mut keys: Vec<_> = fork.known_shapes.into_iter().collect();
        keys.sort_unstable_by_key(|&(_, shape)| shape);
        let shapes = keys.into_iter().map(|(mut key, _)| {
            let mut adopt = |id: &mut TextId| *id = adopt(*id);
            adopt(&mut key.shape.name);
            for stat in &mut key.shape.stats {
                adopt(&mut stat.key);
                stat.value.text_mut().into_iter().for_each(&mut adopt);
                if let Value::Bytes(blob) = &mut stat.value {
                    *blob += first_blob;
                }
            }
            self.shape(&Sketch { key, numbers: Vec::new() })
        });
        let shapes: Vec<_> = shapes.collect();
        let lines = self.places.adopt_lines(fork.places);

        let mut batches = fork.unsealed;
        batches.extend(fork.filling.into_iter().filter(|batch| !batch.shape.is_empty()));
        self.unsealed.append(&mut self.filling);
        for mut batch in batches {
            batch.shape.iter_mut().for_each(|shape| *shape = shapes[*shape as usize]);
            self.unsealed.push(Batch { line: lines[batch.line as usize], ..batch });
        }
        self.ranges.absorb(fork.ranges, &lines, &shapes);
    }
}
