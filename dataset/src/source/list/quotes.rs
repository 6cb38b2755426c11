//! Tells the quotes that enclose a cell from those that are just part of a caption.

/// Whether each cell of `record` that starts with a quote ends with one, and doubles those between.
pub(super) fn enclose_cells(record: &str, delimiter: char) -> bool {
    let mut rest = record.trim_matches('\n');
    loop {
        if let Some(inside) = rest.strip_prefix('"') {
            let Some(after) = after_closing_quote(inside) else { return false };
            rest = after.trim_start_matches(' ');
            if !rest.is_empty() && !rest.starts_with(delimiter) {
                return false;
            }
        }
        let Some((_, next)) = rest.split_once(delimiter) else { return true };
        rest = next;
    }
}

fn after_closing_quote(mut inside: &str) -> Option<&str> {
    loop {
        let (_, after) = inside.split_once('"')?;
        let Some(rest) = after.strip_prefix('"') else { return Some(after) };
        inside = rest;
    }
}
