//! Finds the tables in some CSV files that are joined end to end, and the cells of their rows.

use csv::{ByteRecord, ReaderBuilder};

use crate::formats::assemble::fork_count;
use crate::formats::chrome::{digits, without_byte_order_mark};

pub(super) const ROUNDED: &str = "a spreadsheet has rounded its times, so use the file as rocprofv3 wrote it";
/// A shorter stretch of rows is not worth a thread.
const MIN_STRETCH_BYTES: usize = 1 << 20;

macro_rules! columns {
    ($($column:ident = $($name:literal)|+,)+) => {
        #[derive(Clone, Copy)]
        pub(super) enum Column { $($column,)+ }
        /// Each column's names, which differ between releases.
        const NAMES: &[&[&str]] = &[$(&[$($name),+]),+];
    };
}

columns! {
    Start = "Start_Timestamp",
    End = "End_Timestamp",
    Correlation = "Correlation_Id",
    Pid = "Process_Id",
    Guid = "Guid",
    Tid = "Thread_Id",
    Domain = "Domain" | "Kind",
    Function = "Function",
    Kernel = "Kernel_Name",
    DispatchId = "Dispatch_Id",
    AgentId = "Agent_Id",
    Queue = "Queue_Id",
    Stream = "Stream_Id",
    Shared = "Group_Segment_Size" | "LDS_Block_Size",
    Scratch = "Private_Segment_Size" | "Scratch_Size",
    Registers = "VGPR_Count",
    Accumulators = "Accum_VGPR_Count",
    GridX = "Grid_Size_X" | "Grid_Size",
    GridY = "Grid_Size_Y",
    GridZ = "Grid_Size_Z",
    BlockX = "Workgroup_Size_X" | "Workgroup_Size",
    BlockY = "Workgroup_Size_Y",
    BlockZ = "Workgroup_Size_Z",
    CounterName = "Counter_Name",
    CounterValue = "Counter_Value",
    Direction = "Direction",
    Source = "Source_Agent_Id",
    Destination = "Destination_Agent_Id",
    Operation = "Operation",
    Size = "Allocation_Size",
    Address = "Address",
    AgentType = "Agent_Type",
    Node = "Logical_Node_Id",
    Architecture = "Name",
    Product = "Product_Name",
    ComputeUnits = "Cu_Count",
}
use Column::*;

pub(super) type Problem = String;

#[derive(Clone, Copy, PartialEq)]
pub(super) enum TableKind {
    Counters,
    Kernels,
    Calls,
    Copies,
    Allocations,
    Agents,
}

/// For each kind of table, the column that identifies it and its name in messages.
const TABLES: [(Column, TableKind, &str); 6] = [
    (CounterName, TableKind::Counters, "counters"),
    (Kernel, TableKind::Kernels, "kernels"),
    (Function, TableKind::Calls, "calls"),
    (Direction, TableKind::Copies, "copies"),
    (Address, TableKind::Allocations, "allocations"),
    (AgentType, TableKind::Agents, "agents"),
];

pub(super) struct Table<'a> {
    pub kind: TableKind,
    name: &'static str,
    positions: Vec<Option<usize>>,
    width: usize,
    /// Its first row, and then the others in about one stretch for each thread.
    pub stretches: Vec<Stretch<'a>>,
}

/// Some consecutive rows, as text.
pub(super) struct Stretch<'a> {
    text: &'a [u8],
    rows_before: usize,
}

#[derive(Clone, Copy)]
pub(super) struct Row<'a> {
    cells: &'a ByteRecord,
    positions: &'a [Option<usize>],
}

fn lines_of(text: &[u8]) -> csv::Reader<&[u8]> {
    ReaderBuilder::new().has_headers(false).flexible(true).from_reader(text)
}

fn is_blank(cells: &ByteRecord) -> bool {
    cells.iter().all(|cell| without_byte_order_mark(cell).trim_ascii().is_empty())
}

/// A quoted cell can hold a line break, so only a pass from the start can tell where rows begin.
pub(super) fn find(text: &[u8]) -> Result<Vec<Table<'_>>, Problem> {
    let stretch_bytes = text.len().div_ceil(2 * fork_count()).max(MIN_STRETCH_BYTES);
    let mut lines = lines_of(text);
    let mut cells = ByteRecord::new();
    let mut tables: Vec<Table<'_>> = Vec::new();
    let mut rows = 0;
    let mut stretch_start = 0;
    while lines.read_byte_record(&mut cells).map_err(|error| error.to_string())? {
        if !tables.last().is_some_and(|table| table.fits(&cells)) {
            if is_blank(&cells) {
                continue;
            } else if let Some(next) = Table::of(&cells) {
                tables.push(next?);
                rows = 0;
                continue;
            }
        }
        let table = tables.last_mut().ok_or("commas must separate its columns, as rocprofv3 writes them")?;
        let start = cells.position().map_or(0, |position| position.byte() as usize);
        let end = lines.position().byte() as usize;
        match table.stretches.last_mut().filter(|_| rows > 1 && start - stretch_start < stretch_bytes) {
            Some(stretch) => stretch.text = &text[stretch_start..end],
            None => {
                table.stretches.push(Stretch { text: &text[start..end], rows_before: rows });
                stretch_start = start;
            }
        }
        rows += 1;
    }
    Ok(tables)
}

impl<'a> Table<'a> {
    /// Returns `None` if the cells are not column names.
    fn of(cells: &ByteRecord) -> Option<Result<Self, Problem>> {
        let is_named = |cell: &[u8], name: &str| {
            let cell = without_byte_order_mark(cell).trim_ascii();
            // After a byte order mark in mid-file, the quotes are still there.
            cell.strip_prefix(b"\"")
                .and_then(|it| it.strip_suffix(b"\""))
                .unwrap_or(cell)
                .eq_ignore_ascii_case(name.as_bytes())
        };
        let find = |names: &&[&str]| cells.iter().position(|cell| names.iter().any(|name| is_named(cell, name)));
        let has = |column: Column| find(&NAMES[column as usize]).is_some();
        if !(has(End) && has(Start) || has(AgentType) || has(CounterName)) {
            return None;
        }
        let positions: Vec<_> = NAMES.iter().map(find).collect();
        let Some(&(_, kind, name)) = TABLES.iter().find(|(column, ..)| positions[*column as usize].is_some()) else {
            let problem = "it is not a table of kernels, calls, roctx ranges, copies, allocations, counters or agents";
            return Some(Err(problem.to_owned()));
        };
        Some(Ok(Self { positions, width: cells.len(), kind, name, stretches: Vec::new() }))
    }

    /// Whether a line is surely a row, which spares the search for column names.
    fn fits(&self, cells: &ByteRecord) -> bool {
        let start = self.positions[Start as usize].and_then(|position| cells.get(position));
        cells.len() == self.width && start.is_some_and(|time| time.first().is_some_and(u8::is_ascii_digit))
    }

    /// Passes each row of one of its stretches to `add`, and says in which row a problem lies.
    pub(super) fn read(
        &self,
        stretch: &Stretch<'_>,
        mut add: impl FnMut(Row<'_>) -> Result<(), Problem>,
    ) -> Result<(), Problem> {
        let mut lines = lines_of(stretch.text);
        let mut cells = ByteRecord::new();
        let mut number = stretch.rows_before;
        while lines.read_byte_record(&mut cells).map_err(|error| error.to_string())? {
            if !self.fits(&cells) && is_blank(&cells) {
                continue;
            }
            number += 1;
            let added = match cells.len() == self.width {
                true => add(Row { cells: &cells, positions: &self.positions }),
                false => Err(format!("it has {} values for {} columns", cells.len(), self.width)),
            };
            added.map_err(|problem| format!("row {number} of the {}: {problem}", self.name))?;
        }
        Ok(())
    }

    pub(super) fn has(&self, column: Column) -> bool {
        self.positions[column as usize].is_some()
    }
}

impl<'a> Row<'a> {
    #[inline]
    pub(super) fn text(self, column: Column) -> Option<&'a [u8]> {
        Some(self.cells.get(self.positions[column as usize]?)?.trim_ascii()).filter(|cell| !cell.is_empty())
    }

    pub(super) fn parsed<T>(self, column: Column, parse: impl Fn(&str) -> Option<T>) -> Result<Option<T>, Problem> {
        let refuse = |cell: &[u8]| {
            let cell = String::from_utf8_lossy(cell);
            let cause = if cell.contains("E+") {
                format!(": {ROUNDED}")
            } else {
                ", which is not a number as rocprofv3 writes it there".into()
            };
            format!("{} is {cell:?}{cause}", NAMES[column as usize][0])
        };
        self.text(column).map(|cell| str::from_utf8(cell).ok().and_then(&parse).ok_or_else(|| refuse(cell))).transpose()
    }

    #[inline]
    pub(super) fn integer(self, column: Column) -> Result<Option<i64>, Problem> {
        let Some(cell) = self.text(column) else { return Ok(None) };
        digits(cell).map_or_else(|| self.parsed(column, |text| text.parse().ok()), |number| Ok(Some(number)))
    }

    pub(super) fn or_zero(self, column: Column) -> Result<i64, Problem> {
        Ok(self.integer(column)?.unwrap_or(0))
    }
}
