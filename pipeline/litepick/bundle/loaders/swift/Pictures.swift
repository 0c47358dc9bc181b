// MARK: - Pictures

import CoreGraphics
import CoreVideo
import ImageIO
import VideoToolbox

nonisolated private func pictureInFrame(_ frame: CVPixelBuffer) throws -> CGImage {
    var picture: CGImage?
    let status = VTCreateCGImageFromCVPixelBuffer(frame, options: nil, imageOut: &picture)
    guard let picture else { throw failure("VideoToolbox cannot read this pixel buffer: error \(status).") }
    return picture
}

/// A picture's pixels, with each colour multiplied by its alpha. In `rgba`, `origin` is the index of the upright
/// picture's top left pixel, and `right` and `down` are the distances to a pixel's neighbours.
private struct LitepickPixels: AnyThread {
    let rgba: [UInt8], width: Int, height: Int
    let origin: Int, right: Int, down: Int
    let background: Double

    init(_ picture: CGImage, _ orientation: CGImagePropertyOrientation) throws {
        let (columns, rows) = (picture.width, picture.height)
        var bytes = [UInt8](repeating: 0, count: 4 * columns * rows)
        try bytes.withUnsafeMutableBytes {
            // The picture's own colour space is tried first, because the samples' colours were not converted either.
            let spaces = [picture.colorSpace, CGColorSpaceCreateDeviceRGB()].compactMap { $0?.model == .rgb ? $0 : nil }
            for space in spaces {
                guard let context = CGContext(
                    data: $0.baseAddress, width: columns, height: rows, bitsPerComponent: 8, bytesPerRow: 4 * columns,
                    space: space, bitmapInfo: CGImageAlphaInfo.premultipliedLast.rawValue)
                else { continue }
                return context.draw(picture, in: CGRect(x: 0, y: 0, width: columns, height: rows))
            }
            throw failure("Core Graphics cannot draw this picture.")
        }
        rgba = bytes
        background = LitepickPixels.background(for: bytes)
        // An orientation's raw value is its EXIF number, from 1 to 8.
        let (turned, exif) = (orientation.rawValue >= 5, orientation.rawValue)
        let (fromRight, fromBottom) = ([2, 3, 7, 8].contains(exif), [3, 4, 6, 7].contains(exif))
        let (nextColumn, nextRow) = (fromRight ? -4 : 4, (fromBottom ? -4 : 4) * columns)
        origin = 4 * ((fromRight ? columns - 1 : 0) + (fromBottom ? rows - 1 : 0) * columns)
        (width, height, right, down) = turned ? (rows, columns, nextRow, nextColumn) : (columns, rows, nextColumn, nextRow)
    }

    /// Returns the grey level to put behind transparent parts. That is white, or black if the drawing is itself all
    /// white and would vanish.
    private static func background(for rgba: [UInt8]) -> Double {
        var isDrawn = false
        for at in rgba.indices where at % 4 != 3 {
            if Int(rgba[at]) + 255 - Int(rgba[at | 3]) < 240 { return 255 }
            if rgba[at] >= 128 { isDrawn = true }
        }
        return isDrawn ? 0 : 255
    }

    /// Returns one channel of one row of the upright picture. The channel -1 means grey.
    func row(_ y: Int, channel: Int, keepAlpha: Bool) -> [Double] {
        (0..<width).map { x in
            let at = origin + y * down + x * right
            func value(_ channel: Int) -> Double { Double(rgba[at + channel]) }
            // The weights of grey are 0.299, 0.587 and 0.114, with 16 bits each.
            func grey() -> Double {
                let weighted: Double = 19595 * value(0) + 38470 * value(1) + 7471 * value(2)
                return (weighted / 65536).rounded()
            }
            let colour = channel < 0 ? grey() : value(channel)
            return keepAlpha ? colour : colour + background * (255 - value(3)) / 255
        }
    }
}

/// Says which part of the picture fills which part of the input, along one axis and in pixels. `kept` is the length of
/// the picture's centred part that is used, and `filled` is the length of the input's centred part that is not padding.
private struct LitepickSpan: AnyThread {
    let pictureSize: Int, kept: Double, inputSize: Int, filled: Int

    var croppedBefore: Double { (Double(pictureSize) - kept) / 2 }
    var paddingBefore: Int { Int((Double(inputSize - filled) / 2).rounded(.toNearestOrEven)) }

    /// Turns a position that is a share of the input into the nearest position in the picture.
    func inPicture(_ share: Float) -> Double {
        let inFilledPart = Double(share) * Double(inputSize) - Double(paddingBefore)
        let position = croppedBefore + inFilledPart * kept / Double(filled)
        return min(max(position, 0), Double(pictureSize))
    }
}

private typealias LitepickPlacement = (across: LitepickSpan, down: LitepickSpan)

/// The weights with which consecutive source pixels, starting at `first`, add up to one resized pixel.
private struct LitepickFilter: AnyThread {
    let first: Int, weights: [Double]

    /// Pillow resized the samples. It keeps 22 bits of each weight, and rounds to whole levels after each axis. Rounding
    /// in the same way gives the same pixels, except in a tall, narrow picture, which Pillow may resize vertically first.
    private static var weightSteps: Double { Double(1 << 22) }

    /// Returns a bilinear filter for each resized pixel along one axis. When the picture shrinks, the filters widen so
    /// that no source pixel is skipped. A pixel of padding has no weights.
    static func all(along span: LitepickSpan) -> [LitepickFilter] {
        let start = Float(span.croppedBefore)  // Pillow holds the edges of a crop in single precision
        let step = Double(Float(span.croppedBefore + span.kept) - start) / Double(span.filled)
        let reach = max(step, 1)
        return (-span.paddingBefore..<span.inputSize - span.paddingBefore).map { position in
            guard (0..<span.filled).contains(position) else { return LitepickFilter(first: 0, weights: []) }
            let centre = Double(start) + (Double(position) + 0.5) * step
            let places = max(Int(centre - reach + 0.5), 0)..<min(Int(centre + reach + 0.5), span.pictureSize)
            let weights = places.map { max(1 - abs(Double($0) + 0.5 - centre) / reach, 0) }
            let total = weights.reduce(0, +)
            return LitepickFilter(first: places.lowerBound, weights: weights.map { ($0 / total * weightSteps).rounded() / weightSteps })
        }
    }

    func sum(_ value: (Int) -> Double) -> Double {
        var total = 0.0
        for index in weights.indices { total += weights[index] * value(first + index) }
        return total.rounded()
    }
}

extension LitepickManifest.Image {
    fileprivate func placement(of pixels: LitepickPixels) throws -> LitepickPlacement {
        let (pictureWidth, pictureHeight) = (Double(pixels.width), Double(pixels.height))
        var (keptWidth, keptHeight) = (pictureWidth, pictureHeight)
        var (filledWidth, filledHeight) = (width, height)
        func whole(_ length: Double, atMost limit: Int) -> Int { max(1, min(limit, Int(length.rounded(.toNearestOrEven)))) }
        switch resize {
        case "stretch":
            break
        case "crop":
            let (fraction, proportion) = (crop_fraction ?? 1, Double(width) / Double(height))
            keptWidth = min(pictureWidth, pictureHeight * proportion) * fraction
            keptHeight = min(pictureHeight, pictureWidth / proportion) * fraction
        case "pad":
            filledWidth = whole(pictureWidth / pictureHeight * Double(height), atMost: width)
            filledHeight = whole(pictureHeight / pictureWidth * Double(width), atMost: height)
        default:
            throw failure("This loader does not know the resize mode \(resize).")
        }
        return (
            LitepickSpan(pictureSize: pixels.width, kept: keptWidth, inputSize: width, filled: filledWidth),
            LitepickSpan(pictureSize: pixels.height, kept: keptHeight, inputSize: height, filled: filledHeight)
        )
    }

    /// Resizes, orders and scales the pixels for the model. The resizing is done here, in the way that the samples were
    /// resized, because Core Graphics does not document how it scales.
    fileprivate func values(of pixels: LitepickPixels, _ placement: LitepickPlacement) throws -> [Float] {
        guard let order = ["grey": [-1], "rgb": [0, 1, 2], "bgr": [2, 1, 0], "rgba": [0, 1, 2, 3]][channels] else {
            throw failure("This loader cannot prepare \(channels) pictures.")
        }
        let (columns, rows) = (LitepickFilter.all(along: placement.across), LitepickFilter.all(along: placement.down))
        let planes = order.map { channel -> [Double] in
            let narrowed = (0..<pixels.height).map { y -> [Double] in
                let row = pixels.row(y, channel: channel, keepAlpha: order.count == 4)
                return columns.map { $0.sum { row[$0] } }
            }
            return rows.flatMap { filter in (0..<width).map { x in filter.sum { narrowed[$0][x] } } }
        }
        let (mean, std, area, planar) = (mean ?? [0], std ?? [1], width * height, layout == "nchw")
        return (0..<area * order.count).map { position in
            let (channel, pixel) = planar ? (position / area, position % area) : (position % order.count, position / order.count)
            let alpha = order.count == 4 && channel < 3 ? planes[3][pixel] : 0
            let level = (alpha > 0 ? planes[channel][pixel] * 255 / alpha : planes[channel][pixel]).rounded()
            let value = range[0] + (range[1] - range[0]) * level / 255
            return Float((value - mean[channel % mean.count]) / std[channel % std.count])
        }
    }
}
