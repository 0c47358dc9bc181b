// MARK: - Sound

extension LitepickManifest.Sound {
    private static var maxChannels: Int { 8 }
    private static var int16FullScale: Float { 32768 }
    /// Decoders and resamplers overshoot full scale a little. A float beyond this is on another scale, such as that of
    /// Int16.
    private static var maxFloatSample: Float { 4 }

    fileprivate static func floats(_ samples: [Int16]) -> [Float] { samples.map { Float($0) / int16FullScale } }

    /// Mixes interleaved samples down to one channel, on the input's scale.
    fileprivate func monoValues(of samples: [Float], rate givenRate: Int, channels: Int) throws -> [Float] {
        guard givenRate == rate else {
            throw failure("The model takes \(rate) samples per second, not \(givenRate). Resample the sound.")
        }
        guard let peak = samples.lazy.map(\.magnitude).max() else { throw failure("The sound has no samples.") }
        guard (1...Self.maxChannels).contains(channels), samples.count % channels == 0 else {
            throw failure(
                "\(samples.count) samples cannot be \(channels) channels. "
                    + "Pass up to \(Self.maxChannels) channels of the same length.")
        }
        guard samples.allSatisfy(\.isFinite) else { throw failure("The sound has samples that are NaN or infinite.") }
        guard peak <= Self.maxFloatSample else {
            throw failure("The sound's floats reach \(peak), and full scale is 1. Scale them, or pass [Int16].")
        }
        return (0..<samples.count / channels).map { frame in
            var sum = 0.0
            for channel in 0..<channels { sum += Double(samples[frame * channels + channel]) }
            return Float(sum / Double(channels) * full_scale)
        }
    }

    /// Splits the values into parts of at most `length`, where a word is least likely to be cut.
    ///
    /// Each cut is in the middle of the quietest fifth of a second in the last quarter of a window, or of the last such
    /// stretch if several are as quiet. The sums are of integers, so the Kotlin and Python loaders cut at the same places.
    fileprivate func windows(of values: [Float], length: Int) -> [ArraySlice<Float>] {
        let stretch = min(rate / 5, length / 8)
        var windows: [ArraySlice<Float>] = []
        var start = 0
        while values.count - start > length {
            let first = start + length - length / 4
            var totals = [0]
            for value in values[first..<start + length] {
                totals.append(totals[totals.count - 1] + Int(Double(abs(value)) / full_scale * Double(Self.int16FullScale)))
            }
            let loudness = zip(totals.dropFirst(stretch), totals).map { $0 - $1 }
            let quietest = loudness.min().flatMap(loudness.lastIndex(of:)) ?? 0
            let cut = first + quietest + stretch / 2
            windows.append(values[start..<cut])
            start = cut
        }
        return windows + [values[start...]]
    }
}
