"""Renders GeoPackages with their stored styles in a headless QGIS, and counts each legend entry.

Run it with a Python that has QGIS's bindings, such as Debian's with ``python3-qgis``. It fails if
a layer has no stored style, if a rule does not parse, or if a feature matches several rules.
"""

import argparse
import os
from collections import Counter

os.environ["QT_QPA_PLATFORM"] = "offscreen"

from qgis import core
from qgis.PyQt.QtCore import QSize

IMAGE_PX = 1400


def load_styled_layers(file: str) -> list[core.QgsVectorLayer]:
    sublayers = core.QgsProviderRegistry.instance().querySublayers(file)
    layers = [core.QgsVectorLayer(item.uri(), item.name(), "ogr") for item in sublayers]
    return [layer for layer in layers if layer.isSpatial()]


def count_features_by_rule(layer: core.QgsVectorLayer) -> Counter[str]:
    if layer.renderer().type() != "RuleRenderer":
        raise SystemExit(f"{layer.name()} has no stored style.")
    rules = layer.renderer().rootRule().children()
    expressions = {
        rule.label(): core.QgsExpression(rule.filterExpression())
        for rule in rules
        if not rule.isElse()
    }
    context, counts = layer.createExpressionContext(), Counter()
    for feature in layer.getFeatures():
        context.setFeature(feature)
        labels = [label for label, rule in expressions.items() if rule.evaluate(context)]
        if len(labels) > 1 or any(rule.hasEvalError() for rule in expressions.values()):
            raise SystemExit(f"The rules of {layer.name()} fail on feature {feature.id()}.")
        counts[labels[0] if labels else rules[-1].label()] += 1
    return counts


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("files", nargs="+", metavar="FILE.gpkg")
    parser.add_argument("--raster", help="the image to draw them on")
    parser.add_argument("--out", default="qgis.png")
    args = parser.parse_args()
    application = core.QgsApplication([], False)
    application.initQgis()
    print(f"QGIS {core.Qgis.version()}")
    layers = [layer for file in args.files for layer in load_styled_layers(file)]
    for layer in layers:
        print(f"{layer.name()}: {dict(count_features_by_rule(layer))}")
    layers.sort(key=lambda layer: layer.geometryType())  # Points are drawn on top.
    if args.raster:
        layers.append(core.QgsRasterLayer(args.raster))
    settings = core.QgsMapSettings()
    settings.setLayers(layers)
    settings.setDestinationCrs(layers[0].crs())
    settings.setOutputSize(QSize(IMAGE_PX, IMAGE_PX))
    settings.setExtent(settings.fullExtent())
    job = core.QgsMapRendererSequentialJob(settings)
    job.start()
    job.waitForFinished()
    job.renderedImage().save(args.out)


if __name__ == "__main__":
    main()
