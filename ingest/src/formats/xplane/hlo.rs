//! The op names in the HLO modules that a profile embeds.

use foldhash::HashMap;
use planedb_schema::hlo::{self, Program};

use crate::formats::stats::Stats;
use crate::formats::wire::{Fields, Result};
use crate::recording::Recording;

/// Each instruction's `op_name`, by the instruction's name.
type OpNames = HashMap<String, String>;

/// The embedded modules. Each is parsed when first asked for, since many never run.
#[derive(Default)]
pub(super) struct Modules {
    /// The blob that holds each program's `HloProto`.
    by_program: HashMap<i64, u32>,
    /// The same by module name, or `None` where programs share the name.
    by_name: HashMap<String, Option<u32>>,
    parsed: HashMap<u32, OpNames>,
}

impl Modules {
    pub(super) fn find(recording: &Recording) -> Self {
        let mut modules = Self::default();
        for Program { name, id, blob } in hlo::programs(&recording.source, |id| &recording.texts[id]) {
            modules.by_program.insert(id, blob);
            modules.by_name.entry(name.to_owned()).and_modify(|shared| *shared = None).or_insert(Some(blob));
        }
        modules
    }

    /// The `op_name` of an instruction in the module that an event's stats name.
    pub(super) fn op_name(&mut self, stats: &Stats, instruction: &str, recording: &mut Recording) -> Option<&str> {
        let blob = match stats.constant("program_id") {
            Some(program) => *self.by_program.get(&program)?,
            None => (*self.by_name.get(stats.text("hlo_module")?)?)?,
        };
        let names = self.parsed.entry(blob).or_insert_with(|| {
            parse(&recording.source.blobs[blob as usize]).unwrap_or_else(|_| {
                let message = "An embedded HLO module is damaged, so its ops may have no `scope`.";
                recording.warnings.add("damaged_hlo", 1, message);
                OpNames::default()
            })
        });
        names.get(instruction).map(String::as_str)
    }
}

/// The contents of every field of this number.
fn repeated(message: &[u8], number: u64) -> Result<Vec<&[u8]>> {
    let fields = Fields::new(message).filter(|field| field.is_err() || field.is_ok_and(|it| it.number == number));
    fields.map(|field| field?.bytes()).collect()
}

fn single(message: &[u8], number: u64) -> Result<&[u8]> {
    Ok(repeated(message, number)?.pop().unwrap_or_default())
}

fn parse(proto: &[u8]) -> Result<OpNames> {
    let text = |bytes| String::from_utf8_lossy(bytes).into_owned();
    let mut names = OpNames::default();
    let module = single(proto, 1)?;
    for computation in repeated(module, 3)? {
        for instruction in repeated(computation, 2)? {
            let op_name = single(single(instruction, 7)?, 2)?;
            if !op_name.is_empty() {
                names.insert(text(single(instruction, 1)?), text(op_name));
            }
        }
    }
    Ok(names)
}
