//! The records that are events, or ends of events.

use planedb_schema::records::{Record, RecordType};
use planedb_schema::{Field, Kind, Phase, Stat, Value};

use super::{Problem, Reader, names, required};
use crate::formats::assemble::{Id, LineKey, PlaneKey, Role};
use crate::formats::payload::Member;
use crate::recording::Attribution;

impl Reader {
    pub(super) fn event(&mut self, record: &Record) -> Result<(), Problem> {
        let pid = record.pid.unwrap_or(0);
        let tid = record.tid.unwrap_or(0);
        let stack = [0, pid, tid, record.domain.unwrap_or(0).cast_signed()];
        let range = || required(record.id, "`id`", record).map(|id| [1, pid, id.cast_signed(), 0]);
        let start = || required(record.start_ns, "`start_ns`", record);
        let (role, default_name) = match record.r#type() {
            RecordType::Span => (span_role(record)?, None),
            RecordType::Call => (Role::Call, None),
            RecordType::Kernel => (Role::Device(Kind::Kernel), None),
            RecordType::Memcpy => (Role::Device(Kind::Memcpy), Some("Memcpy")),
            RecordType::Memset => (Role::Device(Kind::Memset), Some("Memset")),
            RecordType::Graph => (Role::Device(Kind::Graph), Some("Graph")),
            RecordType::Sync => (Role::Device(Kind::Sync), Some("Sync")),
            RecordType::Counter => (Role::Counter, None),
            RecordType::Push | RecordType::RangeStart | RecordType::Mark => (Role::Nvtx, Some("")),
            RecordType::Pop => return self.close(stack, record),
            RecordType::RangeEnd => return self.close(range()?, record),
            RecordType::Dropped => {
                let count = required(record.count, "`count`", record)?.try_into().unwrap_or(usize::MAX);
                let message = "The recorder dropped records, because its buffers were full. Totals are too low.";
                self.assembler.recording.warnings.add("dropped_events", count, message);
                return Ok(());
            }
            RecordType::Warning => {
                self.assembler.recording.warnings.of_recorder(required(record.name.as_deref(), "`name`", record)?);
                return Ok(());
            }
            _ if record.r#type == 0 => return Err("it has no `type`".to_owned()),
            _ => {
                let message = "Some records have a type that this version does not know, and were not read.";
                self.assembler.recording.warnings.add("unknown_records", 1, message);
                return Ok(());
            }
        };
        let name = match record.name_id.filter(|_| record.name.is_none()) {
            Some(id) => self.names.string(record.pid, id, &mut self.assembler),
            None => {
                self.assembler.text(required(record.name.as_deref().or(default_name), "`name` or `name_id`", record)?)
            }
        };
        self.sketch.begin(role, name);
        self.sketch.key.own = Some(self.attribution(record)?);
        self.add_stats(record)?;
        self.add_fields(record)?;

        let places = &mut self.assembler.places;
        let line = match (role, record.device) {
            (Role::Device(_), device) => places.stream(
                record.pid,
                device.unwrap_or(0),
                record.stream.or(Some(0).filter(|_| role != Role::Device(Kind::Sync))),
            ),
            (Role::Counter, Some(device)) => {
                places.line(PlaneKey::Device(record.pid, device), LineKey::Other("Counters"))
            }
            (Role::Counter, None) if record.tid.is_none() => {
                places.line(PlaneKey::Process(Id::Number(pid)), LineKey::Other("Counters"))
            }
            _ => places.thread(pid, tid),
        };
        let shape = self.assembler.shape(&self.sketch);
        let start_ns = start()?;
        let numbers = &self.sketch.numbers;
        match record.r#type() {
            RecordType::Push => self.assembler.open(stack, start_ns.into(), line, shape, numbers),
            RecordType::RangeStart => self.assembler.open(range()?, start_ns.into(), line, shape, numbers),
            RecordType::Mark | RecordType::Counter => {
                self.assembler.push(line, shape, numbers, Some(start_ns.into()), 0)
            }
            _ => self.assembler.push(line, shape, numbers, Some(start_ns.into()), duration(start_ns, record)?),
        }
        Ok(())
    }

    fn close(&mut self, key: [i64; 4], record: &Record) -> Result<(), Problem> {
        let end_ns = required(record.end_ns, "`end_ns`", record)?;
        let has_more = !record.stats.is_empty() || !record.payloads.is_empty();
        self.sketch.begin(Role::Host, Default::default());
        let more =
            if has_more { self.add_stats(record).map(|()| Some(self.assembler.shape(&self.sketch)))? } else { None };
        self.assembler.close(key, end_ns.into(), more.map(|shape| (shape, &self.sketch.numbers[..])));
        Ok(())
    }

    fn attribution(&mut self, record: &Record) -> Result<Attribution, Problem> {
        let [module, scope, op] = [&record.module, &record.scope, &record.op]
            .map(|it| it.as_ref().map(|text| self.assembler.text(text)).into());
        let phase = record.phase.as_deref().map(|given| {
            let known = Phase::ALL.into_iter().find(|phase| phase.as_str() == given);
            known.ok_or_else(|| format!("`phase` must be forward, backward or optimizer, not {given:?}"))
        });
        Ok(Attribution { module, scope, op, phase: phase.transpose()?.into(), ..Attribution::default() })
    }

    fn add_stats(&mut self, record: &Record) -> Result<(), Problem> {
        let Self { assembler, names, sketch } = self;
        let pid = record.pid;
        let domain = record.domain.unwrap_or(0);
        let named = |name: Option<_>, id| name.map_or(Value::Uint(id), |&name| Value::Text(name));
        let standard = [
            ("domain", (domain != 0).then(|| named(names.domains.get(pid, domain), domain))),
            ("category", record.category.map(|id| named(names.categories.get(pid, (domain, id)), id))),
            ("payload", record.value.filter(|_| sketch.key.role != Role::Counter).map(Value::float)),
            ("step_num", record.step.map(Value::Int)),
            ("_p", record.produces.map(Value::Uint)),
            ("_c", record.consumes.map(Value::Uint)),
        ];
        for (key, value) in standard.into_iter().filter_map(|(key, value)| Some((key, value?))) {
            sketch.stat(assembler.text(key), value);
        }
        for given in &record.stats {
            let Stat { key, value } = names::stat(given, assembler)?;
            sketch.stat(key, value);
        }
        for payload in &record.payloads {
            let Some(members) =
                names.schemas.get(pid, (domain, payload.schema)).and_then(|it| it.decode(&payload.data))
            else {
                assembler.recording.warnings.undecoded_payload();
                let bytes = Value::Bytes(assembler.recording.add_blob(&payload.data));
                sketch.stat(assembler.text(&format!("payload {}", payload.schema)), bytes);
                continue;
            };
            for (key, member) in members {
                match member {
                    Member::Number(value) => sketch.stat(key, value),
                    Member::String(id) => sketch.stat(key, Value::Text(names.string(pid, id, assembler))),
                }
            }
        }
        if let Some((stream, call)) = record.wait_stream.zip(record.wait_correlation_id) {
            assembler.add_wait(sketch, stream, call.cast_signed());
        }
        Ok(())
    }

    fn add_fields(&mut self, record: &Record) -> Result<(), Problem> {
        let sketch = &mut self.sketch;
        sketch.field(Field::CorrelationId, record.correlation_id.map(Value::Uint));
        sketch.field(Field::Bytes, record.bytes.map(Value::Int));
        sketch.field(Field::Registers, record.registers.map(Value::Int));
        sketch.field(Field::SharedBytes, record.shared_bytes.map(Value::Int));
        sketch.launch_shape(&record.grid, &record.block);
        if sketch.key.role == Role::Counter {
            sketch.field(Field::Value, Some(Value::float(required(record.value, "`value`", record)?)));
        }
        Ok(())
    }
}

fn span_role(record: &Record) -> Result<Role, Problem> {
    match record.kind.as_deref() {
        None | Some("host") => Ok(Role::Host),
        Some("op") => Ok(Role::Operator),
        Some("annotation") => Ok(Role::Annotation),
        Some("python") => Ok(Role::Python),
        Some(other) => Err(format!("`kind` must be host, op, annotation or python, not {other:?}")),
    }
}

fn duration(start_ns: i64, record: &Record) -> Result<i64, Problem> {
    match (record.end_ns.map(|end_ns| end_ns.saturating_sub(start_ns)), record.dur_ns) {
        (Some(by_end), Some(given)) if by_end != given => Err("`end_ns` is not `start_ns` plus `dur_ns`".to_owned()),
        (by_end, given) => required(by_end.or(given), "`end_ns` or `dur_ns`", record),
    }
}
