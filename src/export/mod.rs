//! Writes a trace in formats that other tools open.

mod chrome;
mod translate;
mod xplane;

use std::io::{BufWriter, Write};
use std::sync::Arc;

use planedb_schema::{Context, Events, Line, Shape, Source, Texts};
use planedb_storage::{EventParts, TextTier, TraceReader};

use crate::Error;

/// A format to export in.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum ExportFormat {
    /// An `.xplane.pb`, for XProf and TensorBoard.
    XPlane,
    /// Chrome trace JSON, for Perfetto.
    Chrome,
}

pub(crate) fn write(reader: &TraceReader, format: ExportFormat, out: impl Write) -> Result<(), Error> {
    let trace = Trace {
        reader,
        lines: reader.lines()?,
        shapes: reader.shapes()?,
        contexts: reader.contexts()?,
        source: reader.source()?,
        texts: reader.texts(TextTier::Stats)?,
    };
    let mut out = BufWriter::with_capacity(1 << 16, out);
    match format {
        ExportFormat::XPlane => xplane::write(&trace, &mut out)?,
        ExportFormat::Chrome => chrome::write(&trace, &mut out)?,
    }
    Ok(out.flush()?)
}

/// A trace with all but its events loaded.
struct Trace<'a> {
    reader: &'a TraceReader,
    lines: Arc<[Line]>,
    shapes: Arc<[Shape]>,
    contexts: Arc<[Context]>,
    source: Arc<Source>,
    texts: Texts,
}

impl Trace<'_> {
    /// Visits each event in row order, with its line's id and its row in the given columns.
    fn for_each_event(&self, mut visit: impl FnMut(usize, &Events, usize) -> Result<(), Error>) -> Result<(), Error> {
        let parts = EventParts {
            start: true,
            duration: true,
            id: true,
            parent_id: true,
            descendants: true,
            shape: true,
            context: true,
            step: true,
            numbers: true,
            ..EventParts::default()
        };
        let mut line = 0;
        for (index, info) in self.reader.blocks()?.iter().enumerate() {
            let block = self.reader.block(index, parts)?;
            for row in info.rows.clone() {
                while self.lines[line].rows.end as usize <= row {
                    line += 1;
                }
                visit(line, &block.events, row - block.first_row)?;
            }
        }
        Ok(())
    }
}
