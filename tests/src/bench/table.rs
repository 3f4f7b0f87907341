//! Results as Markdown tables, printed a row at a time and kept for the page.

use std::time::Duration;

use parking_lot::Mutex;

static OUTPUT: Mutex<String> = Mutex::new(String::new());

/// Knows the width of each column.
pub(crate) struct Table(Vec<usize>);

impl Table {
    /// Prints the header. Pad a heading with spaces to widen its column.
    pub(crate) fn start(headings: &[impl AsRef<str>]) -> Self {
        let table = Self(headings.iter().map(|heading| heading.as_ref().len()).collect());
        say("");
        table.row(headings);
        say(&format!("|{}", table.0.iter().map(|width| "-".repeat(width + 2) + "|").collect::<String>()));
        table
    }

    pub(crate) fn row(&self, cells: &[impl AsRef<str>]) {
        let padded = cells.iter().zip(&self.0).map(|(cell, width)| format!(" {:width$} |", cell.as_ref()));
        say(&format!("|{}", padded.collect::<String>()));
    }
}

fn say(line: &str) {
    println!("{line}");
    OUTPUT.lock().extend([line, "\n"]);
}

/// The tables that were printed since the last call.
pub(crate) fn take_output() -> String {
    std::mem::take(&mut OUTPUT.lock())
}

/// Milliseconds, to about three figures.
pub(crate) fn millis(time: Duration) -> String {
    let millis = time.as_secs_f64() * 1000.0;
    let decimals = [10.0, 100.0].iter().filter(|&&limit| millis < limit).count();
    format!("{millis:.decimals$} ms")
}

pub(crate) fn seconds(time: Duration) -> String {
    format!("{:.1} s", time.as_secs_f64())
}

pub(crate) fn mebibytes(size: f64) -> String {
    format!("{size:.1} MiB")
}
