const config = {
  responsive: true,
  displaylogo: false,
  showSendToCloud: false,
  modeBarButtonsToRemove: ["sendChartToCloud", "select2d", "lasso2d"],
};
const containers = [...document.querySelectorAll("figure > div")];

async function drawCharts() {
  for (const container of containers) {
    const { data, layout } = JSON.parse(container.nextElementSibling.textContent);
    // On narrow screens, move the legend below the chart.
    if (container.clientWidth < 520 && layout.legend?.orientation !== "h") {
      layout.legend = { ...layout.legend, orientation: "h", x: 0, y: -0.2, yanchor: "top" };
      layout.legend.font = { size: 11 };
    }
    if (container.clientWidth < 520 && layout.title) layout.title.font = { size: 12 };
    await Plotly.newPlot(container, data, layout, config);
    await new Promise((resolve) => setTimeout(resolve));
  }
  document.body.dataset.drawn = containers.length;
}

// Charts do not reflow to the printed page, so set their width explicitly.
const setChartWidths = (width) =>
  containers.forEach((container) => container.data && Plotly.relayout(container, { width }));
addEventListener("beforeprint", () => {
  document.querySelectorAll("details.method").forEach((details) => (details.open = true));
  setChartWidths(680);
});
addEventListener("afterprint", () => setChartWidths(null));
drawCharts();
