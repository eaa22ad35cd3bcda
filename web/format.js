/** @param {number} count */
function formatCount(count) {
  return count.toLocaleString('en');
}

/**
 * @param {number} count
 * @param {string} noun
 */
function countOf(count, noun) {
  return `${formatCount(count)} ${noun}${count === 1 ? '' : 's'}`;
}

/** @param {Counts} counts */
function sumOf(counts) {
  return Object.values(counts).reduce((sum, count) => sum + count, 0);
}

/** @param {number} bytes */
function formatSize(bytes) {
  const power = Math.floor(Math.log2(Math.max(bytes, 1)) / 10);
  if (power === 0) return `${Math.round(bytes)} B`;
  return `${(bytes / 1024 ** power).toFixed(1)} ${'KMGTPE'[power - 1]}iB`;
}

/** @param {number} bytesPerSecond */
function formatRate(bytesPerSecond) {
  return `${formatSize(bytesPerSecond)}/s`;
}

/** @param {number} milliseconds */
function formatDuration(milliseconds) {
  const seconds = Math.max(0, Math.floor(milliseconds / 1000));
  const [minutes, hours, days] = [60, 3600, 86400].map(unit => Math.floor(seconds / unit));
  if (minutes === 0) return `${seconds} s`;
  if (hours === 0) return `${minutes} min ${seconds % 60} s`;
  return days < 2 ? `${hours} h ${minutes % 60} min` : `${days} days`;
}

/** @param {string} time */
function formatTime(time) {
  return new Date(time).toLocaleString(undefined, {dateStyle: 'medium', timeStyle: 'medium'});
}

/** @param {number} time */
function formatClock(time) {
  return new Date(time).toLocaleTimeString();
}

/**
 * By the daemon's clock, which the browser's need not agree with.
 * @param {string} time
 */
function formatAge(time) {
  return `${formatDuration(daemon.now() - Date.parse(time))} ago`;
}

/**
 * IDs of one kind all start alike.
 * @param {string} id
 */
function tailOf(id) {
  return `…${id.slice(-8)}`;
}

/**
 * The daemon's messages are written to follow a colon. A CID at the start keeps its case.
 * @param {string} message
 */
function asSentence(message) {
  return `${message.replace(/^[a-z](?=[a-z]{0,20}\b)/, first => first.toUpperCase())}.`;
}

/** @param {Named} one */
function nameIn(one) {
  return one.name_escaped ?? one.name;
}

/** @param {Placed} one */
function pathIn(one) {
  return one.path_escaped ?? one.path;
}

/** @param {string} path */
function lastPartOf(path) {
  return path.split('/').filter(Boolean).at(-1) ?? '';
}
