import CoreGraphics
import Foundation
import ImageIO

/// Classifies a picture, and then tunes the model if that has not been done on this device. The call blocks, so do not
/// make it on the main thread.
func classifyThenTune(_ picture: CGImage, _ orientation: CGImagePropertyOrientation, show: (String) -> Void) throws {
    let folder = Bundle.main.bundleURL.appendingPathComponent("model")
    let model = try LitepickModel(folder: folder)
    let labels = try model.classify(picture, orientation: orientation, top: 3)
    show(labels.map { "\($0.name): \($0.score)\n" }.joined() + "on \(model.step.delegate)")
    // Later loads use the fastest step. An app may upload the returned record, which litepick's `field` runner reads.
    if !model.tuned { print(try LitepickModel.tune(folder: folder)) }
}
