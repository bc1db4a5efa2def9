//! The table as a picture: for each input, a line from its time to that of ten times as much.

const LABELS: f64 = 380.0;
const DECADE: f64 = 110.0;
const ROW: usize = 20;
const TOP: usize = 44;

/// Each row is a name and two times in seconds.
pub fn svg(rows: &[(&str, f64, f64)]) -> String {
    let x = |seconds: f64| (LABELS + DECADE * (seconds.max(1e-3).log10() + 3.0)).round();
    let (width, height) = (x(10.0) + 40.0, TOP + ROW * rows.len() + 10);
    let mut shapes = vec![
        r##"<rect width="100%" height="100%" fill="#fff"/>"##.to_owned(),
        r#"<text x="8" y="24">Processor time for n (open) and 10 n (filled)</text>"#.to_owned(),
    ];
    for (seconds, label) in
        [(1e-3, "1 ms"), (1e-2, "10 ms"), (0.1, "0.1 s"), (1.0, "1 s"), (10.0, "10 s")]
    {
        let x = x(seconds);
        shapes.push(format!(r##"<path d="M{x} 30V{height}" stroke="#ddd"/>"##));
        shapes.push(format!(r#"<text x="{x}" y="24" text-anchor="middle">{label}</text>"#));
    }
    for (index, &(name, small, large)) in rows.iter().enumerate() {
        let (y, from, to, name) = (TOP + ROW * index, x(small), x(large), name.replace('`', ""));
        shapes.push(format!(r#"<text x="8" y="{}">{name}</text>"#, y + 4));
        shapes.push(format!(
            r##"<g stroke="#1f66b3" stroke-width="2"><path d="M{from} {y}H{to}"/><circle cx="{from}" cy="{y}" r="4" fill="#fff"/><circle cx="{to}" cy="{y}" r="4" fill="#1f66b3"/></g>"##
        ));
    }
    format!(
        "<svg xmlns=\"http://www.w3.org/2000/svg\" viewBox=\"0 0 {width} {height}\" width=\"{width}\" \
         font-family=\"sans-serif\" font-size=\"12\">\n{}\n</svg>\n",
        shapes.join("\n")
    )
}
