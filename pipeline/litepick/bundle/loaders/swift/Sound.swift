// MARK: - Sound

extension LitepickManifest.Sound {
    private static var maxChannels: Int { 8 }
    private static var int16FullScale: Float { 32768 }
    /// Decoders and resamplers overshoot full scale a little. A float beyond this is on another scale, such as that of
    /// Int16.
    private static var maxFloatSample: Float { 4 }

    fileprivate static func floats(_ samples: [Int16]) -> [Float] { samples.map { Float($0) / int16FullScale } }

    /// Mixes interleaved samples down to one channel of `length` values, on the input's scale.
    fileprivate func values(of samples: [Float], rate givenRate: Int, channels: Int, length: Int) throws -> [Float] {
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
        var values = [Float](repeating: 0, count: length)
        for frame in 0..<min(length, samples.count / channels) {
            var sum = 0.0
            for channel in 0..<channels { sum += Double(samples[frame * channels + channel]) }
            values[frame] = Float(sum / Double(channels) * full_scale)
        }
        return values
    }
}
