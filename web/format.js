/** @param {number} count */
function formatCount(count) {
  return count.toLocaleString('en');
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
  const seconds = Math.floor(milliseconds / 1000);
  if (seconds < 60) return `${seconds} s`;
  if (seconds < 3600) return `${Math.floor(seconds / 60)} min ${seconds % 60} s`;
  return `${Math.floor(seconds / 3600)} h ${Math.floor(seconds / 60) % 60} min`;
}

/** @param {string} time */
function formatTime(time) {
  return new Date(time).toLocaleString(undefined, {dateStyle: 'medium', timeStyle: 'medium'});
}

/**
 * IDs of one kind all start alike.
 * @param {string} id
 */
function tailOf(id) {
  return `…${id.slice(-8)}`;
}

/**
 * Shows the characters that would hide or reorder the rest of a name.
 * @param {string} name
 */
function visible(name) {
  return name.replace(
    /[\x00-\x1f\x7f-\x9f\u202a-\u202e\u2066-\u2069]/g,
    character => `\\u${character.charCodeAt(0).toString(16).padStart(4, '0')}`
  );
}
