// MARK: - Detections

import CoreGraphics
import Foundation

extension LitepickManifest.Detector {
    /// Turns the outputs into detections in the original picture, best first.
    fileprivate func detections(
        in outputs: [String: [Float]], labels: [String], placement: LitepickPlacement, minScore: Float?
    ) throws -> [LitepickModel.Detection] {
        guard let boxes = outputs[boxes], let classes = outputs[classes], let scores = outputs[scores] else {
            throw failure("The model lacks an output that the manifest's detector names.")
        }
        let realCount = count.flatMap { outputs[$0]?.first?.rounded(.toNearestOrEven) }
        let threshold = minScore ?? Float(min_score)
        let (across, down) = placement

        let places = scores.indices.filter { place in
            let isReal = realCount.map { Float(place) < $0 } ?? (scores[place] > 0)
            return isReal && scores[place] >= threshold
        }
        return try places.sorted { (scores[$1], $0) < (scores[$0], $1) }.map { place in
            guard let number = Int(exactly: classes[place].rounded(.toNearestOrEven)) else {
                throw failure("The model gave the class \(classes[place]).")
            }
            let index = number + label_offset
            let (top, left) = (down.inPicture(boxes[4 * place]), across.inPicture(boxes[4 * place + 1]))
            let (bottom, right) = (down.inPicture(boxes[4 * place + 2]), across.inPicture(boxes[4 * place + 3]))
            return LitepickModel.Detection(
                name: labels.indices.contains(index) ? labels[index] : "\(index)", index: index, score: scores[place],
                box: CGRect(x: left, y: top, width: right - left, height: bottom - top))
        }
    }
}
