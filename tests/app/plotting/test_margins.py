from finml_app.plotting.theme import make_axis, make_category_axis, make_figure


def get_margin(traces, **layout):
    return make_figure(traces, **layout).layout.margin


def test_an_axis_without_a_title_reserves_no_space_for_one():
    figure = make_figure([{"y": [1, 2]}], y=make_axis("Return"))
    assert "title" not in figure.to_dict()["layout"]["xaxis"]
    assert figure.layout.margin.l - get_margin([{"y": [1, 2]}]).l == 34


def test_margins_grow_with_the_longest_label_and_legend_entry():
    def get_side_margins(label):
        traces = [{"type": "bar", "y": ["A", label], "name": name} for name in ("B", label)]
        margin = get_margin(traces, y=make_category_axis())
        return margin.l, margin.r

    (short_left, short_right), (long_left, long_right) = (
        get_side_margins(20 * "x"),
        get_side_margins(30 * "x"),
    )
    assert long_left - short_left == long_right - short_right == 70


def test_a_figures_data_revision_changes_with_its_data_only():
    first, same, other = (
        make_figure([{"y": y}]).to_dict()["layout"]["datarevision"]
        for y in ([1, 2], [1, 2], [1, 3])
    )
    assert first == same != other
