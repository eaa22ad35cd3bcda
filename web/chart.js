/** @typedef {'queued_bytes'|'sent_bytes'|'received_bytes'} Counter */

const chartSeconds = 60;
// A slow transfer moves in whole blocks, so one second says little.
const secondsPerRate = 3;
const sampleGapMax = 2500;

// Rates, from running totals that come about once a second.
class RateHistory {
  constructor() {
    /**
     * Nothing is known of the time between two runs.
     * @type {{at: number, totals: Traffic}[][]}
     */
    this.runs = [];
  }

  /** @param {Traffic} totals */
  add(totals) {
    const at = daemon.now();
    const last = this.runs.at(-1)?.at(-1);
    if (last?.at === at) return;
    const hasRestarted = last &&
      (totals.sent_bytes < last.totals.sent_bytes ||
       totals.received_bytes < last.totals.received_bytes);
    if (!last || hasRestarted || at < last.at || at - last.at > sampleGapMax) this.runs.push([]);
    this.runs.at(-1)?.push({at, totals});
    const oldest = at - (chartSeconds + secondsPerRate) * 1000;
    this.runs = this.runs.map(
                           run => run.filter(one => one.at >= oldest && one.at <= at)
    ).filter(run => run.length > 0);
  }

  /**
   * @param {Counter} counter
   * @return {{age: number, rate: number}[][]}
   */
  rates(counter) {
    return this.runs.map(run => {
      const points = run.slice(1).map(({at, totals}, index) => {
        const before = run[Math.max(0, index + 1 - secondsPerRate)];
        const gain = Math.max(0, totals[counter] - before.totals[counter]);
        return {age: (daemon.now() - at) / 1000, rate: 1000 * gain / (at - before.at)};
      });
      return points.filter(({age}) => age <= chartSeconds);
    });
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
 * @param {{age: number, rate: number}[]} points
 * @param {number} top
 * @param {string} tone
 */
function curve(points, top, tone) {
  if (points.length === 0) return [];
  const xs = points.map(({age}) => (chartSeconds - age).toFixed(2));
  const ys = points.map(({rate}) => (100 - 100 * rate / top).toFixed(1));
  const d = `M${xs.map((x, at) => `${x} ${ys[at]}`).join('L')}`;
  return [
    shape('path', {class: `area ${tone}`, d: `${d}V100H${xs[0]}Z`}),
    shape('path', {class: `line ${tone}`, d})
  ];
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
      ({label, tone: at === 0 ? 'first' : 'second', runs: history.rates(counter)})
  );
  const highest = Math.max(900, ...lines.flatMap(({runs}) => runs.flat()).map(({rate}) => rate));
  const top = 2 ** Math.ceil(Math.log2(1.05 * highest));
  const svg = shape('svg', {
    class: 'chart',
    viewBox: `0 0 ${chartSeconds} 100`,
    preserveAspectRatio: 'none',
    'aria-hidden': 'true'
  });
  svg.append(
    shape('path', {class: 'grid', d: [0, 50, 100].map(y => `M0 ${y}H${chartSeconds}`).join('')}),
    ...lines.flatMap(({tone, runs}) => runs.flatMap(points => curve(points, top, tone)))
  );
  const figures = lines.map(({label, tone, runs}) => {
    const latest = runs.at(-1)?.at(-1);
    return figure(label, latest ? formatRate(latest.rate) : '–', tone);
  });
  const times = [
    chartSeconds, chartSeconds / 2, 0
  ].map(age => element('span', {}, formatClock(daemon.now() - 1000 * age)));
  return [
    element('div', {class: 'figures'}, ...figures),
    element('div', {class: 'axis'}, formatRate(top)), svg, element('div', {class: 'axis'}, ...times)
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
