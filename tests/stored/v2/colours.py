from PIL import ImageChops, ImageStat


def change(before, after, box, channel):
    return ImageStat.Stat(ImageChops.difference(before.crop(box), after.crop(box))).mean[channel]
