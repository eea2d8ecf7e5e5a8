# frozen_string_literal: true

module VernierRs
  module Suite
    # Wraps a test framework's methods. Its plugins use both +prepend+ and +alias+, and a prepended
    # module would loop with a later alias. So a method is replaced where it is defined.
    module Wrapping
      # The wrapper gets the receiver, the arguments and the caller's block. Its own block calls the
      # method, with another block if it is given one. A missing method is left alone.
      def self.around(owner, name, &wrapper)
        original = own_method(owner, name) or return
        is_private = owner.private_method_defined?(name, false)
        owner.remove_method(name)
        owner.define_method(name) do |*arguments, &block|
          wrapper.call(self, arguments, block) do |&other|
            original.bind_call(self, *arguments, &(other || block))
          end
        end
        owner.send(:ruby2_keywords, name)
        owner.send(:private, name) if is_private
      end

      def self.own_method(owner, name)
        return unless owner.method_defined?(name) || owner.private_method_defined?(name)

        found = owner.instance_method(name)
        found = found.super_method until found.nil? || found.owner == owner
        found
      end
      private_class_method :own_method
    end
  end
end
