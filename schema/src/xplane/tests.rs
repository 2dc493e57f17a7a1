use super::*;

#[test]
fn text_takes_its_narrowest_type() {
    use StatValue::{Double, Int, Interned, Uint};
    for (text, expected) in [
        ("+5", Int(5)),
        ("-9223372036854775808", Int(i64::MIN)),
        ("9223372036854775809", Uint((1 << 63) + 1)),
        ("18446744073709551616", Double(2f64.powi(64))),
        ("inf", Double(f64::INFINITY)),
        ("0x10", Double(16.0)),
        ("12 apples", Interned("12 apples".into())),
    ] {
        assert_eq!(StatValue::parse(text), expected, "{text}");
    }
}

#[test]
fn names_keys_and_interned_values_are_written_once() {
    let mut space = SpaceBuilder::new();
    for start in 0..3 {
        let mut line = space.plane("/host:CPU").line(1, "main");
        line.event("work", start, 1).stat("mode", StatValue::parse("fast"));
    }
    let [plane] = &space.finish().planes[..] else { panic!("one plane") };
    assert_eq!((plane.lines.len(), plane.lines[0].events.len()), (1, 3));
    assert_eq!((plane.event_metadata.len(), plane.stat_metadata.len()), (1, 2));
}

#[test]
fn every_type_of_stat_survives_a_copy_to_a_plane_with_other_ids() {
    let values = [
        StatValue::None,
        StatValue::Int(-1),
        StatValue::Uint(u64::MAX),
        StatValue::Double(0.5),
        StatValue::Text("text".into()),
        StatValue::Interned("interned".into()),
        StatValue::Bytes(vec![0, 255]),
    ];
    let mut space = SpaceBuilder::new();
    let mut line = space.plane("from").line(1, "");
    values.iter().fold(line.event("a", 0, 0), |event, value| event.stat("key", value.clone()));
    let from = XSpace::decode(&space.encode()[..]).unwrap().planes.remove(0);

    let mut space = SpaceBuilder::new();
    let plane = space.plane("to").stat("takes the first id", 0);
    plane.line(1, "").event("b", 0, 0).copy_stats(&from, &from.lines[0].events[0].stats);
    let to = space.finish().planes.remove(0);

    let copied: Vec<_> = to.lines[0].events[0].stats.iter().map(|stat| to.read_stat(stat)).collect();
    assert_eq!(copied, values.map(|value| ("key", value)));
}

#[test]
fn rebasing_a_line_keeps_its_events_in_place() {
    let mut space = SpaceBuilder::new();
    let mut line = space.plane("/host:CPU").line(1, "main");
    line.timestamp_ns(100).event("span", 500, 1);
    line.aggregate("total", 3, 9);

    line.rebase_ns(98).unwrap();
    assert_eq!(line.rebase_ns(i64::MAX).unwrap_err(), TimeOverflow);

    let line = line.message();
    let times: Vec<_> = line.events.iter().map(|event| event.time.unwrap()).collect();
    assert_eq!((line.timestamp_ns, times), (98, vec![EventTime::OffsetPs(2500), EventTime::Occurrences(3)]));
}
