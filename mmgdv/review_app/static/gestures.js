// Recognition of taps, drags, pinches and scrolling, for a mouse, a pen or fingers.

const MAX_TAP_DISTANCE_PX = 6;
const ZOOM_PER_WHEEL_PX = 1.002;
const WHEEL_LINE_PX = 33;

/** Call `onTap(left, top, event)`, `onPan(deltaLeft, deltaTop)` and `onZoom(factor, left, top)`. */
export function listenForGestures(element, { onTap, onPan, onZoom }) {
  const pointers = new Map();
  let isTap = false;
  const getPosition = (event) => [event.offsetX, event.offsetY];
  const getDistance = (a, b) => Math.hypot(a[0] - b[0], a[1] - b[1]);

  element.addEventListener("pointerdown", (event) => {
    if (event.button !== 0) return;
    element.setPointerCapture(event.pointerId);
    pointers.set(event.pointerId, getPosition(event));
    isTap = pointers.size === 1;
  });
  element.addEventListener("pointermove", (event) => {
    const [previous, position] = [pointers.get(event.pointerId), getPosition(event)];
    if (!previous || (isTap && getDistance(previous, position) <= MAX_TAP_DISTANCE_PX)) return;
    isTap = false;
    const other = pointers.values().find((pointer) => pointer !== previous);
    pointers.set(event.pointerId, position);
    onPan((previous[0] - position[0]) / pointers.size, (previous[1] - position[1]) / pointers.size);
    if (other && getDistance(previous, other)) {
      const factor = getDistance(position, other) / getDistance(previous, other);
      onZoom(factor, (position[0] + other[0]) / 2, (position[1] + other[1]) / 2);
    }
  });
  element.addEventListener("pointerup", (event) => {
    if (pointers.delete(event.pointerId) && isTap) onTap(...getPosition(event), event);
  });
  element.addEventListener("pointercancel", (event) => pointers.delete(event.pointerId));
  element.addEventListener("wheel", (event) => {
    event.preventDefault();
    const deltaPx = event.deltaY * (event.deltaMode ? WHEEL_LINE_PX : 1);
    onZoom(ZOOM_PER_WHEEL_PX ** -deltaPx, ...getPosition(event));
  });
}
