# The oldest runtime that each app ships. Variants are built for it, and one that it cannot run is rejected.
android: LiteRT 1.4             # write LiteRT 2.3 if the app uses CompiledModel; a name such as TensorFlowLite 2.14 works too
ios: TensorFlowLiteSwift 2.17
tested_forms: []                # quantized forms that litepick has not tested and your apps have; a rejection names the form
socs: []                        # chips whose NPU to compile for, such as [SM8650, SM8750]; needs LiteRT 2.3
simulate_s: 30                  # seconds to spend checking each compiled file on the chip maker's simulator
