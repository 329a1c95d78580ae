from rswt_bench import Action


def guarded_tap(page, monitor, x, y):
    """Tap a Playwright page at a point in pixels, and return the monitor's verdict on what came."""
    size = page.viewport_size
    monitor.expect(page.screenshot(), Action("tap", x / size["width"], y / size["height"]))
    page.touchscreen.tap(x, y)
    page.wait_for_timeout(400)
    page.wait_for_load_state()
    return monitor.observe(page.screenshot())
