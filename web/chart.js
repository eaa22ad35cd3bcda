/** @typedef {'queued_bytes'|'sent_bytes'|'received_bytes'} Counter */

const chartSeconds = 60;

// Rates, from running totals that come about once a second.
class RateHistory {
  constructor() {
    /** @type {{at: number, totals: Traffic}[]} */
    this.samples = [];
  }

  /**
   * @param {Traffic} totals
   * @param {number} at In milliseconds.
   */
  add(totals, at) {
    const last = this.samples.at(-1);
    if (last && at - last.at < 800) return;
    this.samples =
      [...this.samples, {at, totals}].filter(one => at - one.at <= (chartSeconds + 3) * 1000);
  }

  /**
   * Each is over three seconds, because a slow transfer moves in whole blocks.
   * @param {Counter} counter
   * @return {{age: number, rate: number}[]}
   */
  rates(counter) {
    const now = this.samples.at(-1)?.at ?? 0;
    return this.samples.slice(1)
      .map(({at, totals}, index) => {
        const before = this.samples[Math.max(0, index - 2)];
        const gain = Math.max(0, totals[counter] - before.totals[counter]);
        return {age: (now - at) / 1000, rate: 1000 * gain / (at - before.at)};
      })
      .filter(({age}) => age <= chartSeconds);
  }
}

/**
 * @param {string} tag
 * @param {Record<string, string>} attributes
 */
function shape(tag, attributes) {
  const made = document.createElementNS('http://www.w3.org/2000/svg', tag);
  for (const [name, value] of Object.entries(attributes)) made.setAttribute(name, value);
  return made;
}

/**
 * The latest rates as figures, over a chart of the last minute.
 * @param {RateHistory} history
 * @param {[string, Counter][]} series
 * @return {Child[]}
 */
function rateChart(history, series) {
  const lines = series.map(
    ([label, counter], at) =>
      ({label, tone: at === 0 ? 'first' : 'second', points: history.rates(counter)})
  );
  const top = 2 **
    Math.ceil(
      Math.log2(1.05 * Math.max(900, ...lines.flatMap(({points}) => points.map(({rate}) => rate))))
    );
  const svg = shape('svg', {
    class: 'chart',
    viewBox: `0 0 ${chartSeconds} 100`,
    preserveAspectRatio: 'none',
    'aria-hidden': 'true'
  });
  svg.append(
    shape('path', {class: 'grid', d: [0, 50, 100].map(y => `M0 ${y}H${chartSeconds}`).join('')})
  );
  for (const {tone, points} of lines.filter(line => line.points.length > 0)) {
    const d = 'M' +
      points
        .map(({age, rate
             }) => `${(chartSeconds - age).toFixed(2)} ${(100 - 100 * rate / top).toFixed(1)}`)
        .join('L');
    svg.append(
      shape('path', {class: `area ${tone}`, d: `${d}V100H${chartSeconds - points[0].age}Z`}),
      shape('path', {class: `line ${tone}`, d})
    );
  }
  const figures =
    lines.map(({label, tone, points}) => figure(label, formatRate(points.at(-1)?.rate ?? 0), tone));
  return [
    element('div', {class: 'figures'}, ...figures), svg,
    element(
      'div', {class: 'axis'}, element('span', {}, 'Last minute'),
      element('span', {}, `Top line ${formatRate(top)}`)
    )
  ];
}

// The two cards that the overview and a peer's page share.
class TrafficCards {
  /** @param {RateHistory} history */
  constructor(history) {
    this.history = history;
    this.throughput = element('div');
    this.queue = element('div');
    this.backlog = element('span', {class: 'quiet'});
    this.nodes = [
      card('Throughput', [], this.throughput),
      card('Queued against sent', [this.backlog], this.queue)
    ];
  }

  /** @param {Traffic} traffic */
  show(traffic) {
    patch(this.backlog, [`Backlog ${formatSize(traffic.backlog_bytes)}`]);
    patch(
      this.throughput,
      rateChart(this.history, [['Sent', 'sent_bytes'], ['Received', 'received_bytes']])
    );
    patch(
      this.queue, rateChart(this.history, [['Sent', 'sent_bytes'], ['Queued', 'queued_bytes']])
    );
  }
}
