// Sums on detectors' scores, and numbers as text.

const fixed = (value) => (value == null ? "-" : value.toFixed(value < 1 && value >= 0.9995 ? 5 : 3));
const brief = (score) => (score == null ? "failed" : String(Number(score.toPrecision(4))));
const percent = (share) => `${Math.round(100 * share)}%`;

/** A detector's scores for the wanted items, in ascending order and without failures. */
function scoresOf(board, detector, isWanted = () => true) {
  const scores = detector.scores.filter((score, index) => score != null && isWanted(board.items[index]));
  return Float64Array.from(scores).sort();
}

/** How many of these sorted scores pass a test that holds only for the low ones. */
function countLow(sorted, isLow) {
  let [low, high] = [0, sorted.length];
  while (low < high) {
    const middle = (low + high) >> 1;
    if (isLow(sorted[middle])) low = middle + 1;
    else high = middle;
  }
  return low;
}

/** The share of these sorted scores that lie below `score`, with ties counted as half. */
function shareBelow(sorted, score) {
  const twice = countLow(sorted, (other) => other < score) + countLow(sorted, (other) => other <= score);
  return twice / (2 * sorted.length || 1);
}

/** The lowest score that at most this percentage of the real items exceed. Undefined if none has a score. */
function thresholdOf(board, detector, percentage) {
  const real = scoresOf(board, detector, (item) => item.real);
  return real[real.length - 1 - Math.floor((percentage * real.length) / 100)];
}
