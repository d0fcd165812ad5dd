// Where a graph's boxes and edges go. It is laid out in rows, in one sweep from the top. All edges
// that leave a layer share one trunk, so a row holds its boxes and a thin lane per passing trunk.

const BOX = { width: 272, height: 42 };
const ROW_PITCH = 64;
const BOX_PITCH = BOX.width + 20;
const LANE_PITCH = 10;
const MARGIN = 16;

// A layer goes right above its first reader, which keeps side branches short.
function assignRows(feeders, readers) {
  if (feeders.every((list) => !list.length)) return feeders.map((_, index) => index);
  const rows = [];
  for (const list of feeders) rows.push(largest(list.map((feeder) => rows[feeder] + 1)));
  for (let i = rows.length - 1; i >= 0; i--)
    if (readers[i].length) rows[i] = Math.min(...readers[i].map((reader) => rows[reader])) - 1;
  return rows;
}

// Moves items apart by the least weighted squares: neighbours that overlap join in one block.
function spread(items) {
  items.sort((a, b) => a.x - b.x || b.weight - a.weight);
  const blocks = [];
  let edge = 0;
  for (const item of items) {
    item.offset = edge + item.width / 2;
    edge += item.width;
    const block = { shift: item.x - item.offset, weight: item.weight, count: 1 };
    while (blocks.length && blocks.at(-1).shift > block.shift) {
      const left = blocks.pop();
      const weight = left.weight + block.weight;
      block.shift = (left.shift * left.weight + block.shift * block.weight) / weight;
      block.weight = weight;
      block.count += left.count;
    }
    blocks.push(block);
  }
  let next = 0;
  for (const { shift, count } of blocks)
    for (const item of items.slice(next, (next += count))) item.x = Math.round(shift + item.offset);
}

const rowTop = (row) => MARGIN + row * ROW_PITCH;

// Through the gap above `row`.
function bend(from, to, row) {
  const bottom = rowTop(row);
  const top = bottom - ROW_PITCH + BOX.height;
  const middle = (top + bottom) / 2;
  return `V${top}C${from} ${middle} ${to} ${middle} ${to} ${bottom}`;
}

// Each box has `x` at its middle, and `route(feeder, reader)` and `trunk(feeder)` are SVG paths.
function layOut(layers) {
  const feeders = layers.map((layer) => [...new Set(layer.feeders)]);
  const readers = layers.map(() => []);
  feeders.forEach((list, index) => list.forEach((feeder) => readers[feeder].push(index)));
  const rows = assignRows(feeders, readers);
  const members = Array.from({ length: largest(rows) + 1 }, () => []);
  rows.forEach((row, index) => members[row].push(index));

  const boxes = [];
  const trunks = []; // each has its present `x`, its `last` row, and its `bends`
  let passing = [];
  let [left, right] = [0, 0];
  members.forEach((indices, row) => {
    const wish = (index) => {
      if (indices.length === 1) return 0;
      const near = feeders[index].filter((feeder) => rows[feeder] === row - 1);
      const pull = near.length ? near : feeders[index];
      return pull.length ? sum(pull.map((feeder) => trunks[feeder].x)) / pull.length : BOX_PITCH;
    };
    passing = passing.filter((trunk) => trunk.last > row);
    const placed = indices.map((index) => ({
      index,
      x: wish(index),
      width: BOX_PITCH,
      weight: 1e6,
    }));
    const lanes = passing.map((trunk) => ({ trunk, x: trunk.x, width: LANE_PITCH, weight: 1 }));
    const items = [...placed, ...lanes];
    spread(items);
    for (const { trunk, x } of lanes) {
      if (x !== trunk.x) trunk.bends.push({ row, from: trunk.x, x });
      trunk.x = x;
    }
    for (const { index, x } of placed) {
      boxes[index] = { x, row, y: rowTop(row) };
      trunks[index] = { x, last: largest(readers[index].map((reader) => rows[reader])), bends: [] };
      passing.push(trunks[index]);
    }
    for (const { x, width } of items)
      [left, right] = [Math.min(left, x - width / 2), Math.max(right, x + width / 2)];
  });

  const bendsAbove = (feeder, row) => trunks[feeder].bends.filter((each) => each.row < row);
  const stem = (feeder, row) =>
    `M${boxes[feeder].x} ${boxes[feeder].y + BOX.height}` +
    bendsAbove(feeder, row)
      .map((each) => bend(each.from, each.x, each.row))
      .join("") +
    `V${rowTop(row - 1) + BOX.height}`;
  const branch = (feeder, reader) => {
    const { x, row } = boxes[reader];
    const from = (bendsAbove(feeder, row).at(-1) ?? boxes[feeder]).x;
    return `M${from} ${rowTop(row - 1) + BOX.height}${bend(from, x, row)}`;
  };
  return {
    boxes,
    feeders,
    readers,
    left: left - MARGIN,
    width: right - left + 2 * MARGIN,
    height: rowTop(members.length - 1) + BOX.height + MARGIN,
    route: (feeder, reader) => stem(feeder, rows[reader]) + branch(feeder, reader),
    trunk: (feeder) =>
      stem(feeder, trunks[feeder].last) + readers[feeder].map((to) => branch(feeder, to)).join(""),
  };
}
